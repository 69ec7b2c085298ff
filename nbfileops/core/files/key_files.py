"""The keys that a command's options name."""

import os
from dataclasses import dataclass, replace

from nbfileops.base.errors import error
from nbfileops.base.prompts import Asker, Question
from nbfileops.base.secrets import remember
from nbfileops.core.files.decryption import Key, key_in, read_key_file
from nbfileops.core.files.openpgp import PublicKey, SecretKey, is_key
from nbfileops.core.run import Run

FileName = str | os.PathLike[str]


@dataclass(frozen=True)
class Keys:
    envelope: Key | None = None  # Of AWS's S3 encryption clients.
    secret: SecretKey | None = None
    public: PublicKey | None = None


@dataclass(frozen=True)
class KeyFiles:
    """It holds no secret, so it may travel to Dask workers."""

    decrypt_key: FileName | None = None
    passphrase_env: str | None = None
    encrypt_to: FileName | None = None

    def absolute(self) -> "KeyFiles":
        def whole(file: FileName | None) -> str | None:
            return None if file is None else os.path.abspath(os.path.expanduser(file))

        return replace(self, decrypt_key=whole(self.decrypt_key), encrypt_to=whole(self.encrypt_to))

    def load(self, run: Run, asker: Asker | None = None) -> Keys:
        """Checks the keys, which blocks, and lets the run open encrypted archives."""
        keys = Keys()
        if self.decrypt_key is not None:
            name, content = read_key_file(self.decrypt_key, "decryption_failed")
            if is_key(content):
                secret = SecretKey(name, content, self._passphrase(), lambda: _ask(name, asker))
                keys, run.archives.context.decrypt = Keys(secret=secret), secret.decrypt
            else:
                keys = Keys(key_in(name, content))
        if self.passphrase_env is not None and keys.secret is None:
            raise error("bad_option", "--passphrase-env goes with an OpenPGP key in --decrypt-key.")
        if self.encrypt_to is not None:
            keys = replace(keys, public=PublicKey(*read_key_file(self.encrypt_to, "bad_option")))
            run.archives.context.encrypts = True
        return keys

    def _passphrase(self) -> str | None:
        if self.passphrase_env is None:
            return None
        if self.passphrase_env not in os.environ:
            # Its name is not shown, as it may be the passphrase itself.
            raise error(
                "bad_option",
                "The environment variable that --passphrase-env names is not set. "
                "Give the variable's name, without $, and set it before the kernel starts.",
            )
        remember(passphrase := os.environ[self.passphrase_env])
        return passphrase


def _ask(name: str, asker: Asker | None) -> str:
    answer = asker(Question(f"Passphrase for {name}:", secret=True)) if asker else None
    if not answer:
        raise error(
            "decryption_failed",
            f"The key in {name} has a passphrase. Put it in an environment variable, and name "
            "that with --passphrase-env.",
        )
    remember(answer)
    return answer
