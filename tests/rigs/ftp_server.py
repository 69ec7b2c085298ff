"""ftp_server.py PORT FOLDER PASSWORD: an FTP server whose quirks the user name switches on.

It demands TLS if the folder holds a certificate.

windows         lists as DOS does, has no MLSD or MFMT, takes -a for a name, trims arguments,
                splits at a backslash, and does not rename over a file
stuck           does not rename over a file, and refuses to publish a staged one
bare            has no MLSD, SIZE, MDTM or REST
behind-nat      names another address in its reply to PASV
one-connection  turns a second connection away
clear-data      refuses to encrypt data connections
full            has no room
cut-short       sends half of each file, and calls that a success
removes-when-sent  removes each file that it has sent
cuts            ends listings early and calls that a success: each line "COMMAND LINES BYTES" of the
                file `cuts` is used up by one listing, which keeps so many lines and further bytes
cuts-old        the same without MLSD; cuts-bare also lacks SIZE and MDTM
pure            as Pure-FTPd: ends a listing after five names, takes a control character for _,
                ends LIST's argument at a space, and refuses a rename with 451
pro             as ProFTPD: gives a link's own size and mode as a file's, and denies a dangling one
vms             has only the oldest commands, and lists in a form of its own
"""

import errno
import io
import logging
import os
import re
import sys
from pathlib import Path

from pyftpdlib.authorizers import AuthenticationFailed, DummyAuthorizer
from pyftpdlib.filesystems import AbstractedFS
from pyftpdlib.handlers import DTPHandler, FTPHandler, TLS_FTPHandler
from pyftpdlib.servers import FTPServer

PORT, FOLDER, PASSWORD = int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
HAS_TLS = (FOLDER / "certificate.pem").exists()
LACKS = {
    "clear-data": ("PROT",),
    "cuts-old": ("MLSD", "MLST"),
    "cuts-bare": ("MLSD", "MLST", "SIZE", "MDTM"),
    "windows": ("MLSD", "MLST", "MFMT"),
    "bare": ("MLSD", "MLST", "SIZE", "MDTM", "REST"),
    "vms": ("MLSD", "MLST", "SIZE", "MDTM", "REST"),
}
logged_in = set()


class Users(DummyAuthorizer):
    def validate_authentication(self, username, password, handler):
        if password != PASSWORD and username != "anonymous":
            raise AuthenticationFailed("Wrong password.")
        if username == "one-connection" and any(each.username == username for each in logged_in):
            raise AuthenticationFailed("Too many connections for this user.")
        if not self.has_user(username):
            rights = "elr" if username == "anonymous" else "elradfmwMT"
            self.add_user(username, "", str(FOLDER / "files"), rights)


class FullFile(io.FileIO):
    def write(self, data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class Files(AbstractedFS):
    @property
    def user(self):
        return self.cmd_channel.username

    def open(self, filename, mode):
        if self.user == "cut-short":
            data = Path(filename).read_bytes()
            half = io.BytesIO(data[: len(data) // 2])
            half.name = filename
            return half
        return FullFile(filename, "w") if self.user == "full" else super().open(filename, mode)

    def rename(self, source, target):
        if self.user in ("windows", "stuck") and os.path.lexists(target):
            raise OSError(errno.EEXIST, os.strerror(errno.EEXIST))
        if self.user == "stuck" and source.endswith(".part"):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        super().rename(source, target)

    def listdir(self, path):
        names = sorted(super().listdir(path))
        self.cmd_channel.truncated = self.user == "pure" and len(names) > 5
        return names[:5] if self.user == "pure" else names

    def stat(self, path):
        found = super().stat(path)
        return self.lstat(path) if self.user == "pro" else found

    def format_list(self, folder, names, ignore_err=True):
        if self.user == "vms":
            yield from (f"{name};1  2/9  4-MAR-2021\r\n".encode() for name in names)
            return
        if self.user != "windows":
            yield from super().format_list(folder, names, ignore_err)
            return
        for name in names:
            file = Path(folder, name)
            size = "      <DIR>         " if file.is_dir() else f"{file.stat().st_size:20}"
            yield f"03-04-21  09:15AM {size} {name}\r\n".encode()


class FullDisk(DTPHandler):
    def handle_error(self):
        self._resp = ("552 Exceeded storage allocation.", logging.debug)
        self.close()


class Handler(TLS_FTPHandler if HAS_TLS else FTPHandler):
    authorizer = Users()
    abstracted_fs = Files
    auth_failed_timeout = 0.001
    unicode_errors = "surrogateescape"
    use_sendfile = False
    certfile, keyfile = str(FOLDER / "certificate.pem"), str(FOLDER / "key.pem")
    tls_control_required = tls_data_required = True
    truncated = False
    _last_command = _last_argument = ""

    def on_login(self, username):
        logged_in.add(self)
        lacks = LACKS.get(username, ())
        self.proto_cmds = {
            name: each for name, each in self.proto_cmds.items() if name not in lacks
        }
        self.dtp_handler = FullDisk if username == "full" else self.dtp_handler
        self.masquerade_address = "127.0.0.2" if username == "behind-nat" else None
        if username in ("pure", "pro"):
            self._current_facts = [*self._current_facts, "unix.mode"]

    def respond(self, reply, *arguments, **options):
        if self.truncated and reply.startswith("226"):
            reply, self.truncated = "226-Options: -l\r\n226 Output truncated to 5 matches", False
        if self.username == "pure" and self._last_command == "RNTO" and reply.startswith("550"):
            reply = f"451{reply[3:]}"
        if self.username == "pure" and self._last_command == "CWD" and reply.startswith("550"):
            reply = f"550 Can't change directory to {self._last_argument}: {reply[4:]}"
        super().respond(reply, *arguments, **options)

    def on_file_sent(self, file):
        if self.username == "removes-when-sent":
            os.unlink(file)

    def push_dtp_data(self, data, isproducer=False, file=None, cmd=None):
        script = FOLDER / "cuts"
        cuts = script.read_text().splitlines() if self.username.startswith("cuts") else []
        if cut := next((each for each in cuts if each.startswith(cmd)), None):
            cuts.remove(cut)
            script.write_text("\n".join(cuts))
            lines, more = map(int, cut.split()[1:])
            data = b"".join(iter(data.more, b"")) if isproducer else data
            data, isproducer = data[: len(b"".join(data.splitlines(True)[:lines])) + more], False
        super().push_dtp_data(data, isproducer, file, cmd)

    def on_disconnect(self):
        logged_in.discard(self)

    def pre_process_command(self, line, command, argument):
        with open(FOLDER / "commands", "a", errors="replace") as log:
            print(self.username, command, "" if command == "PASS" else argument, file=log)
        if self.username == "windows":
            argument = "./-a" if argument == "-a" else argument.rstrip().replace("\\", "/")
        if self.username == "pure":
            argument = re.sub("[\1-\37]", "_", argument)
            argument = argument.partition(" ")[0] if command == "LIST" else argument
        names_one = self.username == "pro" and command == "LIST" and argument.startswith("/")
        if names_one and not (FOLDER / "files" / argument[1:]).exists():
            self.respond("450 No such file or directory")
            return
        self._last_command, self._last_argument = command, argument
        super().pre_process_command(line, command, argument)


logging.basicConfig(level=logging.WARNING)
FTPServer(("127.0.0.1", PORT), Handler).serve_forever()
