"""sftp_server.py PORT FOLDER PASSWORD: an SFTP server whose quirks the user name switches on.

plain-rename    has no posix-rename
cut-rename      the same, and hangs up in place of publishing a staged file
refuse-rename   the same, but refuses to publish it
slow-rename     the same, but takes a while over each rename
loose-rename    lets a plain rename replace its target
short-reads     gives fewer bytes than it is asked for
no-sizes        says that each file is empty
forgetful       empties each file that is opened for writing
removes-on-open removes each file that is opened for reading
logged          notes the size of each read, and each close, in the file `reads`
windows         splits names at a backslash
full            has no room
one-connection  turns a second connection away
prompted        takes the password only by keyboard-interactive
"""

import asyncio
import os
import sys
from collections import Counter
from pathlib import Path

import asyncssh

PORT, FOLDER, PASSWORD = int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
WITHOUT_POSIX_RENAME = ("plain-rename", "cut-rename", "refuse-rename", "slow-rename")
connected = Counter()


class Gate(asyncssh.SSHServer):
    user = None
    is_in = False

    def connection_made(self, connection):
        self.connection = connection

    def begin_auth(self, username):
        self.user = username
        if username == "one-connection" and connected[username]:
            self.note("turned-away")
            self.connection.abort()
        return True

    def auth_completed(self):
        self.is_in = True
        connected[self.user] += 1

    def connection_lost(self, fault):
        connected[self.user] -= self.is_in

    def note(self, method):
        with open(FOLDER / "logins", "a") as log:
            print(self.user, method, file=log)

    def password_auth_supported(self):
        return self.user != "prompted"

    def kbdint_auth_supported(self):
        return self.user == "prompted"

    def public_key_auth_supported(self):
        return True

    def validate_password(self, username, password):
        self.note("password")
        return password == PASSWORD

    def get_kbdint_challenge(self, username, language, submethods):
        return "", "", "", [("Password:", False)]

    def validate_kbdint_response(self, username, responses):
        return self.validate_password(username, *responses)

    def validate_public_key(self, username, key):
        self.note("key")
        return key.export_public_key().split()[1] in (FOLDER / "authorized_keys").read_bytes()

    def connection_requested(self, host, port, from_host, from_port):
        return host == "127.0.0.1"


class Files(asyncssh.SFTPServer):
    def __init__(self, channel):
        super().__init__(channel)
        self.user = channel.get_extra_info("username")

    def map_path(self, path):
        return path.replace(b"\\", b"/") if self.user == "windows" else path

    def open(self, path, flags, attributes):
        if self.user == "forgetful" and flags & asyncssh.FXF_WRITE:
            flags |= asyncssh.FXF_TRUNC
        file = super().open(path, flags, attributes)
        if self.user == "removes-on-open" and not flags & asyncssh.FXF_WRITE:
            os.unlink(path)
        return file

    def posix_rename(self, old, new):
        if self.user in WITHOUT_POSIX_RENAME:
            raise asyncssh.SFTPOpUnsupported("No posix-rename")
        super().posix_rename(old, new)

    async def rename(self, old, new):
        if self.user == "slow-rename":
            await asyncio.sleep(0.4)
        if self.user == "cut-rename" and old.endswith(b".part"):
            self.connection.abort()
        elif self.user == "refuse-rename" and old.endswith(b".part"):
            raise asyncssh.SFTPPermissionDenied("Not that one")
        else:
            (os.replace if self.user == "loose-rename" else super().rename)(old, new)

    def note(self, text):
        if self.user == "logged":
            with open(FOLDER / "reads", "a") as log:
                print(text, file=log)

    def close(self, file):
        self.note("close")
        super().close(file)

    def read(self, file, offset, size):
        self.note(size)
        return super().read(file, offset, min(size, 5000) if self.user == "short-reads" else size)

    def stat(self, path):
        found = asyncssh.SFTPAttrs.from_local(super().stat(path))
        found.size = 0 if self.user == "no-sizes" else found.size
        return found

    def write(self, file, offset, data):
        if self.user == "full":
            raise asyncssh.SFTPFailure("Failure")
        return super().write(file, offset, data)


async def main():
    await asyncssh.listen(
        "127.0.0.1",
        PORT,
        server_factory=Gate,
        server_host_keys=[FOLDER / "host_key"],
        sftp_factory=Files,
        reuse_address=True,
        gss_host=None,
    )
    await asyncio.Event().wait()


asyncio.run(main())
