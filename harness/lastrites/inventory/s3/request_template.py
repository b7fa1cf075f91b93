"""How boto3 would send a HEAD to a bucket, in libcurl's terms.

The client drafts one request, which is never sent. Its address, signing Region and headers are the pattern
for all the others, so that nothing is worked out twice.
"""

import os
import re
import time
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote, urlsplit

import pycurl
from botocore.auth import _host_from_url
from botocore.httpsession import get_cert_path

from lastrites.inventory.calls import Call, Reader, UnreadError
from lastrites.inventory.s3.shards import Entry
from lastrites.inventory.s3.signing import ALGORITHM, HeadSigner

HEAD = Call("s3", "HeadObject", action="s3:GetObjectVersion")

NAME = "lastrites-draft"
SIGNED_FOR = re.compile(rf"{ALGORITHM} Credential=.*/\d{{8}}/([^/]+/[^/]+)/aws4_request,")
SET_LATER = ("authorization", "x-amz-date", "x-amz-security-token", "amz-sdk-", "user-agent")

_DRAFTING = ContextVar("drafting", default=False)


class _DraftedError(Exception):
    """Carries a request out of botocore, unsent."""


class Route:
    def __init__(self, read: Reader, bucket: str, region: str) -> None:
        request = _draft(read, bucket, region)
        self._client = read.aws.client("s3", region)
        headers = {name.lower(): os.fsdecode(value) for name, value in request.headers.items()}
        if not (signed_for := SIGNED_FOR.match(headers.get("authorization", ""))):
            raise UnreadError(HEAD, "UnsupportedSignature")
        url, config = urlsplit(request.url), self._client.meta.config
        self._origin, self._folder = f"{url.scheme}://{url.netloc}", url.path.removesuffix(NAME)
        self._signed_for = signed_for[1]
        self._headers = {name: value for name, value in headers.items() if not name.startswith(SET_LATER)}
        self._headers["host"] = _host_from_url(request.url)
        self._signer: tuple[object, HeadSigner] | None = None
        self.attempts: int = config.retries.get("total_max_attempts", 3)
        self.options = {
            pycurl.NOBODY: True,
            pycurl.NOSIGNAL: True,
            pycurl.PATH_AS_IS: True,
            pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
            pycurl.USERAGENT: headers["user-agent"].encode(),
            pycurl.CONNECTTIMEOUT_MS: int(1000 * (config.connect_timeout or 0)),
            pycurl.TIMEOUT_MS: int(1000 * (config.read_timeout or 0)),
            **_network(self._client._endpoint.http_session, request.url),
        }

    def signer(self) -> HeadSigner:
        """For the present second. botocore renews the credentials here, when they are about to expire."""
        try:
            credentials = self._client._get_credentials().get_frozen_credentials()
        except Exception as error:  # each source of credentials has errors of its own
            raise UnreadError(HEAD, "CredentialsNotRenewed") from error
        made_of = (credentials, now := int(time.time()))
        if self._signer is None or self._signer[0] != made_of:
            stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now))
            self._signer = made_of, HeadSigner(credentials, self._signed_for, self._headers, stamp)
        return self._signer[1]

    def request(self, signer: HeadSigner, entry: Entry) -> tuple[str, list[bytes]]:
        path, query = self._folder + quote(entry.name), f"versionId={quote(entry.version_id, safe='')}"
        return f"{self._origin}{path}?{query}", signer.headers_for(path, query)


def _draft(read: Reader, bucket: str, region: str) -> Any:
    read.hook(HEAD, region, "before-send", _hold_back)
    token = _DRAFTING.set(True)
    try:
        read.get(HEAD, region, Bucket=bucket, Key=NAME, VersionId="null")
    except _DraftedError as drafted:
        return drafted.args[0]
    finally:
        _DRAFTING.reset(token)
    raise UnreadError(HEAD, "NotDrafted")


def _hold_back(request: Any, **_: Any) -> None:
    if _DRAFTING.get():
        raise _DraftedError(request)


def _network(session: Any, url: str) -> dict[int, Any]:
    """Every option is given, so that libcurl falls back on neither the environment nor the system's CAs."""
    settings = session._proxy_config.settings
    authorities = get_cert_path(session._verify or True)
    proxy_certificate = settings.get("proxy_client_cert")
    if not isinstance(proxy_certificate, tuple):
        proxy_certificate = (proxy_certificate, None)
    paths = {
        pycurl.CAINFO: authorities,
        pycurl.SSLCERT: session._cert_file,
        pycurl.SSLKEY: session._key_file,
        pycurl.PROXY_CAINFO: settings.get("proxy_ca_bundle") or authorities,
        pycurl.PROXY_SSLCERT: proxy_certificate[0],
        pycurl.PROXY_SSLKEY: proxy_certificate[1],
    }
    proxy = session._proxy_config.proxy_url_for(url) or ""
    return {
        **{option: os.fsencode(path) for option, path in paths.items() if path},
        pycurl.CAPATH: None,
        pycurl.PROXY_CAPATH: None,
        pycurl.SSL_VERIFYPEER: bool(session._verify),
        pycurl.SSL_VERIFYHOST: 2 if session._verify else 0,
        pycurl.PROXY: proxy.encode(),
        pycurl.PROXYPORT: 443 if proxy.startswith("https:") else 80,  # unless the address gives one
        pycurl.NOPROXY: "",
    }
