"""Computes Signature Version 4 for many HEADs that differ only in their path and query.

botocore's signer would cost more than all the rest of a HEAD, and libcurl's refuses a name with `..` in it.
"""

import hashlib
import hmac
from collections.abc import Mapping
from typing import Any

ALGORITHM = "AWS4-HMAC-SHA256"


class HeadSigner:
    """Signs HEADs with one set of credentials and one timestamp."""

    def __init__(self, credentials: Any, signed_for: str, headers: Mapping[str, str], stamp: str) -> None:
        """Derives the key. `signed_for` is REGION/SERVICE; `headers` are in lower case, with the host."""
        token = {"x-amz-security-token": credentials.token} if credentials.token else {}
        signed = dict(sorted({**headers, **token, "x-amz-date": stamp}.items()))
        names, scope = ";".join(signed), f"{stamp[:8]}/{signed_for}/aws4_request"
        key = f"AWS4{credentials.secret_key}".encode()
        for part in scope.split("/"):
            key = hmac.digest(key, part.encode(), "sha256")
        self._mac = hmac.new(key, f"{ALGORITHM}\n{stamp}\n{scope}\n".encode(), "sha256")
        lines = "".join(f"{name}:{' '.join(value.split())}\n" for name, value in signed.items())
        self._request_end = f"{lines}\n{names}\n{signed['x-amz-content-sha256']}"
        self._headers = [f"{name}: {value}".encode() for name, value in signed.items()]
        self._is_in_scope = f"{ALGORITHM} Credential={credentials.access_key}/{scope}, SignedHeaders={names}"

    def headers_for(self, path: str, query: str) -> list[bytes]:
        """Returns the signed header lines for a percent-encoded path and a query of one parameter."""
        mac = self._mac.copy()
        mac.update(
            hashlib.sha256(f"HEAD\n{path}\n{query}\n{self._request_end}".encode()).hexdigest().encode()
        )
        return [*self._headers, f"authorization: {self._is_in_scope}, Signature={mac.hexdigest()}".encode()]
