"""Signature Version 4, as S3 takes it in a header.

botocore's signer wants its own request object, and with it costs more than sending the request.
"""

import hmac
import time
from hashlib import sha256

ALGORITHM = "AWS4-HMAC-SHA256"


class Signer:
    def __init__(self, key: str, secret: str, token: str | None, service: str, region: str) -> None:
        self._key, self._secret, self._token = key, secret, token
        self._place = f"{region}/{service}/aws4_request"
        self._scope, self._signing_key = "", b""

    def sign(self, method: str, target: str, headers: dict[str, str], digest: str | None) -> None:
        """Adds to `headers`, which hold the host. `target` is the encoded path and query.

        Without its SHA-256 `digest`, the body is left to a Content-MD5 among the headers.
        """
        now = headers["X-Amz-Date"] = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        payload = headers["X-Amz-Content-SHA256"] = digest or "UNSIGNED-PAYLOAD"
        if self._token:
            headers["X-Amz-Security-Token"] = self._token
        path, _, query = target.partition("?")
        query = "&".join(sorted(query.split("&"), key=lambda pair: pair.split("=")))
        fields = sorted(zip(map(str.lower, headers), headers.values(), strict=True))
        lines = "".join([f"{name}:{' '.join(value.split())}\n" for name, value in fields])
        names = ";".join([name for name, _ in fields])
        canonical = "\n".join((method, path, query, lines, names, payload))
        scope = f"{now[:8]}/{self._place}"
        if scope != self._scope:
            self._scope, self._signing_key = scope, f"AWS4{self._secret}".encode()
            for part in scope.split("/"):
                self._signing_key = hmac.digest(self._signing_key, part.encode(), "sha256")
        text = f"{ALGORITHM}\n{now}\n{scope}\n{sha256(canonical.encode()).hexdigest()}"
        signature = hmac.new(self._signing_key, text.encode(), sha256).hexdigest()
        headers["Authorization"] = (
            f"{ALGORITHM} Credential={self._key}/{scope}, "
            f"SignedHeaders={names}, Signature={signature}"
        )
