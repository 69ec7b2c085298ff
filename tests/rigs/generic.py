"""fsspec's memory://, which stands for any protocol that has no store of its own."""

from fsspec.implementations.memory import MemoryFile, MemoryFileSystem

from tests.rigs.base import Rig

FILES, FOLDERS = MemoryFileSystem.store, MemoryFileSystem.pseudo_dirs


class FsspecRig(Rig):
    """Its files are in the test process, where a kernel cannot see them."""

    url = "memory://rig/"

    def start(self):
        self.mkdir("")

    def stop(self):
        self.remove("")

    def put(self, path, data):
        self.mkdir(path[: path.rfind("/") + 1])
        FILES[f"/rig/{path}"] = MemoryFile(None, f"/rig/{path}", data)

    def mkdir(self, path):
        name = f"/rig/{path}"
        above = (name[:at] for at, character in enumerate(name) if character == "/")
        FOLDERS.extend([folder for folder in above if folder not in FOLDERS])

    def remove(self, path):
        name = f"/rig/{path}"
        if not name.endswith("/"):
            del FILES[name]
            return
        for file in [file for file in list(FILES) if file.startswith(name)]:
            del FILES[file]
        FOLDERS[:] = [folder for folder in FOLDERS if not f"{folder}/".startswith(name)]

    def tree(self, folder):
        top = f"/rig/{folder}"
        found = {f"{name}/": None for name in list(FOLDERS)}
        found |= {name: file.getvalue() for name, file in list(FILES.items())}
        return {
            name.removeprefix(top): data
            for name, data in found.items()
            if name.startswith(top) and name != top
        }
