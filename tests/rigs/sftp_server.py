"""sftp_server.py PORT FOLDER PASSWORD: an SFTP server whose quirks the user name switches on.

cut-rename      refuses posix-rename, and hangs up in place of publishing a staged file
refuse-rename   the same, but refuses to publish it
slow-rename     the same, but takes a while over each rename
denied-replace  offers posix-rename, and forbids it
loose-rename    lets a plain rename replace its target
short-reads     gives fewer bytes than it is asked for
no-sizes        says that each file is empty
big-sizes       adds 1,000 to each file's size
collects        moves each written file to the folder `collected` as it is closed
cut-write       hangs up at the third write to a new name, once
cut-collects    both
mute-collects   collects, and hangs up in place of confirming the close
mute-close      only hangs up in place of confirming the close
mute-discards   keeps an upload aside, and hangs up in place of storing it
no-dots         refuses to create a name that starts with a dot
one-file        lets a connection hold one open file, and says so
one-file-vague  the same, but says only "Failure"
one-file-a-user lets all connections together hold one
one-channel     hangs up on a second channel
few-reads       hangs up if more than eight reads are under way
no-lstat        has no LSTAT
no-stat         forbids both kinds of stat, and lists all the same
vague-stat      answers the stat of a missing path with "Failure"
no-types        tells a folder from a file only in a listing's line of text
no-modes        refuses each request that carries a mode
deaf-open       ignores the mode of an OPEN
mode-000        gives that mode for each file and folder, as does mode-744 or mode-444
touchy          drops an upload during which FSETSTAT was tried
invents         calls each missing path a folder
forgetful       empties each file that is opened for writing
removes-on-open removes each file that is opened for reading
logged          notes the size of each read, and each close, in the file `reads`
windows         splits names at a backslash
full            has no room
one-connection  turns a second connection away
prompted        takes the password only by keyboard-interactive
password+key    offers both, but takes a key only after the password
password+code   asks for the password and a code: each of 000001, 000002… works once
both+code       the same, and also offers a plain password login, which never works
joined          takes the password with such a code at its end
expired         asks for a new password

Nobody may open a file whose name ends in `.denied`.
"""

import asyncio
import os
import sys
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

import asyncssh

PORT, FOLDER, PASSWORD = int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
WITHOUT_POSIX_RENAME = ("cut-rename", "refuse-rename", "slow-rename")
CODED = ("password+code", "both+code", "expired")
connected = Counter()
open_files, channels = Counter(), Counter()
used_codes, cut_files, arrivals = set(), set(), count()


class Gate(asyncssh.SSHServer):
    user = None
    is_in = has_password = False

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
        return self.user not in ("prompted", *CODED) or self.user == "both+code"

    def kbdint_auth_supported(self):
        return self.user in ("prompted", *CODED)

    def public_key_auth_supported(self):
        return True

    def validate_password(self, username, password):
        self.note("password")
        if username == "both+code":
            return False
        if username == "joined":
            return password[:-6] == PASSWORD and self.takes_code(password[-6:])
        if username == "password+key" and password == PASSWORD and not self.has_password:
            self.has_password = True
            self.end_step()
        return password == PASSWORD

    def end_step(self):
        """asyncssh has no logins in steps, so its next success becomes a partial one."""

        async def go_on():
            del self.connection.send_userauth_success
            self.connection.send_userauth_failure(True)

        self.connection.send_userauth_success = go_on

    def takes_code(self, code):
        self.note("code")
        is_fresh = code.startswith("0000") and (self.user, code) not in used_codes
        used_codes.add((self.user, code))
        return is_fresh

    def get_kbdint_challenge(self, username, language, submethods):
        prompts = {
            "password+code": ["Password:", "Verification code:"],
            "both+code": ["Password:", "Token:"],
            "expired": ["New password:"],
        }.get(username, ["Password:"])
        return "", "Welcome\x1b", "", [(prompt, False) for prompt in prompts]

    def validate_kbdint_response(self, username, responses):
        password, *codes = responses
        return self.validate_password("", password) and all(map(self.takes_code, codes))

    def validate_public_key(self, username, key):
        self.note("key")
        if username == "password+key" and not self.has_password:
            return False
        return key.export_public_key().split()[1] in (FOLDER / "authorized_keys").read_bytes()

    def connection_requested(self, host, port, from_host, from_port):
        return host == "127.0.0.1"


class Files(asyncssh.SFTPServer):
    def __init__(self, channel):
        super().__init__(channel)
        self.user = channel.get_extra_info("username")
        self.owner = self.user if self.user == "one-file-a-user" else id(self.connection)
        self.paths, self.writes = {}, 0
        self.spoilt = self.is_cut = False
        channels[self.connection] += 1
        if self.user == "one-channel" and channels[self.connection] > 1:
            self.connection.abort()

    def exit(self):
        open_files[self.owner] -= len(self.paths)

    def map_path(self, path):
        return path.replace(b"\\", b"/") if self.user == "windows" else path

    def check_mode(self, attributes):
        if self.user == "no-modes" and attributes.permissions is not None:
            raise asyncssh.SFTPPermissionDenied("Permission denied")

    def mkdir(self, path, attributes):
        self.check_mode(attributes)
        return super().mkdir(path, attributes)

    def setstat(self, path, attributes):
        self.check_mode(attributes)
        return super().setstat(path, attributes)

    def open(self, path, flags, attributes):
        self.check_mode(attributes)
        if self.user == "deaf-open":
            attributes = asyncssh.SFTPAttrs()
        if self.user == "forgetful" and flags & asyncssh.FXF_WRITE:
            flags |= asyncssh.FXF_TRUNC
        if self.user == "no-dots" and os.path.basename(path).startswith(b"."):
            raise asyncssh.SFTPPermissionDenied("Permission denied")
        if self.user.startswith("one-file") and open_files[self.owner]:
            if self.user == "one-file-vague":
                raise asyncssh.SFTPFailure("Failure")
            raise asyncssh.SFTPPermissionDenied("There is a file transfer in progress.")
        if path.endswith(b".denied"):
            raise asyncssh.SFTPPermissionDenied("Permission denied")
        if self.user == "mute-discards" and flags & asyncssh.FXF_WRITE:
            path, attributes = os.fsencode(FOLDER / "aside"), asyncssh.SFTPAttrs()
        file = super().open(path, flags, attributes)
        self.paths[file], self.writes = path, 0
        open_files[self.owner] += 1
        if self.user == "removes-on-open" and not flags & asyncssh.FXF_WRITE:
            os.unlink(path)
        return file

    def posix_rename(self, old, new):
        if self.user in WITHOUT_POSIX_RENAME:
            raise asyncssh.SFTPOpUnsupported("No posix-rename")
        if self.user == "denied-replace":
            raise asyncssh.SFTPPermissionDenied("Permission denied")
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
        was_written, path = file.writable(), self.paths.pop(file)
        open_files[self.owner] -= 1
        super().close(file)
        if was_written and self.user.endswith("collects"):
            collected = Path(os.fsdecode(path)).with_name("collected")
            collected.mkdir(exist_ok=True)
            os.rename(path, collected / f"{next(arrivals)}-{os.fsdecode(os.path.basename(path))}")
        if self.spoilt:
            os.unlink(path)
        if was_written and self.user.startswith("mute-"):
            self.connection.abort()

    def fsetstat(self, file, attributes):
        self.spoilt = self.user == "touchy"
        return super().fsetstat(file, attributes)

    def read(self, file, offset, size):
        self.note(size)
        # What waits in the channel's buffer: a request to read has 29 bytes.
        if self.user == "few-reads" and self.channel._session._recv_buf_len > 12 * 29:  # noqa: SLF001
            self.connection.abort()
        return super().read(file, offset, min(size, 5000) if self.user == "short-reads" else size)

    def stat(self, path):
        return self.described(path, super().stat)

    def lstat(self, path):
        if self.user == "no-lstat":
            raise asyncssh.SFTPOpUnsupported("No LSTAT")
        return self.described(path, super().lstat)

    def described(self, path, look):
        if self.user == "no-stat":
            raise asyncssh.SFTPFailure("Forbidden")
        if self.user == "vague-stat" and not os.path.lexists(path):
            raise asyncssh.SFTPFailure("Failure")
        if self.user == "invents" and not os.path.lexists(path):
            return asyncssh.SFTPAttrs(permissions=0o40755)
        return self.misstated(asyncssh.SFTPAttrs.from_local(look(path)))

    def misstated(self, found):
        found.size = {"no-sizes": 0, "big-sizes": found.size + 1000}.get(self.user, found.size)
        if self.user == "no-types":
            found.permissions &= 0o777
        if self.user.startswith("mode-"):
            found.permissions = found.permissions & ~0o777 | int(self.user[5:], 8)
        return found

    async def scandir(self, path):
        if self.user == "invents" and not os.path.lexists(path):
            return
        for name in [b".", b"..", *os.listdir(self.map_path(path))]:
            with suppress(FileNotFoundError):
                found = os.lstat(os.path.join(self.map_path(path), name))
                listed = asyncssh.SFTPName(name, attrs=asyncssh.SFTPAttrs.from_local(found))
                self.format_longname(listed)
                self.misstated(listed.attrs)
                yield listed

    def write(self, file, offset, data):
        self.writes += 1
        is_cutting = self.user in ("cut-write", "cut-collects")
        if is_cutting and self.writes == 3 and self.paths[file] not in cut_files:
            cut_files.add(self.paths[file])
            self.connection.abort()
            self.is_cut = True
        if self.is_cut:
            raise asyncssh.SFTPFailure("Cut")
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
