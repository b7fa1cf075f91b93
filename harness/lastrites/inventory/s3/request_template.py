"""Works out how boto3 would send a HEAD to a bucket, and expresses that in libcurl's terms.

The boto3 client drafts one request, which is never sent. Its address, signing Region and headers are the
template for all the others. The template is accepted only if it reproduces that draft's URL and signature.
"""

import os
import re
import time
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote, urlsplit

import pycurl

from lastrites.inventory.calls import AwsReader, Call, ReadError
from lastrites.inventory.s3.botocore_internals import (
    IncompatibleError,
    NetworkSettings,
    credentials_of,
    host_header,
    network_settings,
)
from lastrites.inventory.s3.shards import ListedVersion
from lastrites.inventory.s3.signing import ALGORITHM, HeadSigner

HEAD = Call("s3", "HeadObject", action="s3:GetObjectVersion")

# It has the characters that encoders disagree on, so that a change in botocore's encoding shows.
DRAFT = ListedVersion(name="lastrites-draft/..//a b+%25~*'?é", version_id="v+1/=", size=0, latest=True)
DRAFT_ATTEMPTS = 3
SIGNED_FOR = re.compile(rf"{ALGORITHM} Credential=.*/\d{{8}}/([^/]+/[^/]+)/aws4_request,")
SET_LATER = ("authorization", "x-amz-date", "x-amz-security-token", "amz-sdk-", "user-agent")

_DRAFTING = ContextVar("drafting", default=False)


class _DraftedError(Exception):
    """Carries a request out of botocore, unsent."""


class RequestTemplate:
    """Builds signed HEADs for one bucket. Creating it raises unless they would be the same as boto3's."""

    def __init__(self, read: AwsReader, bucket: str, region: str) -> None:
        client = read.client("s3", region, bucket)
        self._credentials = credentials_of(client)
        for _ in range(DRAFT_ATTEMPTS):  # a session that is renewed meanwhile would spoil the comparison
            signed_with = self._current_credentials()
            request = _draft(read, bucket, region)
            if signed_with == self._current_credentials():
                break
        headers = {name.lower(): os.fsdecode(value) for name, value in request.headers.items()}
        if not (signed_for := SIGNED_FOR.match(headers.get("authorization", ""))):
            raise IncompatibleError("the request is not signed with Signature Version 4")
        url, config = urlsplit(request.url), client.meta.config
        self._origin, self._folder = f"{url.scheme}://{url.netloc}", url.path.removesuffix(quote(DRAFT.name))
        self._signed_for = signed_for[1]
        self._headers = {name: value for name, value in headers.items() if not name.startswith(SET_LATER)}
        self._headers["host"] = host_header(request.url)
        self._signer: tuple[object, HeadSigner] | None = None
        self._require_same_as_draft(request.url, headers, signed_with)
        self.attempts: int = config.retries.get("total_max_attempts", 3)
        self.options = {
            pycurl.NOBODY: True,
            pycurl.NOSIGNAL: True,
            pycurl.PATH_AS_IS: True,
            pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
            pycurl.USERAGENT: headers["user-agent"].encode(),
            pycurl.CONNECTTIMEOUT_MS: int(1000 * (config.connect_timeout or 0)),
            pycurl.TIMEOUT_MS: int(1000 * (config.read_timeout or 0)),
            **_network_options(network_settings(client, request.url)),
        }

    def _current_credentials(self) -> Any:
        """Returns the keys to sign with. botocore renews expiring credentials here."""
        try:
            return self._credentials.get_frozen_credentials()
        except Exception as error:  # each source of credentials has errors of its own
            raise ReadError(HEAD, "CredentialsNotRenewed") from error

    def signer(self) -> HeadSigner:
        """Returns a signer for the present second."""
        credentials = self._current_credentials()
        inputs = (credentials, now := int(time.time()))
        if self._signer is None or self._signer[0] != inputs:
            stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now))
            self._signer = inputs, HeadSigner(credentials, self._signed_for, self._headers, stamp)
        return self._signer[1]

    def request(self, signer: HeadSigner, entry: ListedVersion) -> tuple[str, list[bytes]]:
        """Returns the URL and the header lines of the HEAD for one version."""
        path, query = self._folder + quote(entry.name), f"versionId={quote(entry.version_id, safe='')}"
        return f"{self._origin}{path}?{query}", signer.headers_for(path, query)

    def _require_same_as_draft(self, url: str, headers: dict[str, str], credentials: Any) -> None:
        """Raises unless we build the draft as boto3 did. The signature covers host, headers and keys."""
        signer = HeadSigner(credentials, self._signed_for, self._headers, headers["x-amz-date"])
        our_url, our_headers = self.request(signer, DRAFT)
        if our_url != url or f"authorization: {headers['authorization']}".encode() not in our_headers:
            raise IncompatibleError("its URL or signature would differ from boto3's")


def _draft(read: AwsReader, bucket: str, region: str) -> Any:
    """Returns the signed request that boto3 would send for `DRAFT`, without sending it."""
    read.hook(HEAD, region, bucket, "before-send", _intercept_draft)
    token = _DRAFTING.set(True)
    try:
        read.get(HEAD, region, Bucket=bucket, Key=DRAFT.name, VersionId=DRAFT.version_id)
    except _DraftedError as drafted:
        return drafted.args[0]
    finally:
        _DRAFTING.reset(token)
    raise IncompatibleError("boto3's request could not be intercepted")


def _intercept_draft(request: Any = None, **_: Any) -> None:
    if _DRAFTING.get():
        raise _DraftedError(request)


def _network_options(network: NetworkSettings) -> dict[int, Any]:
    """Returns the TLS and proxy options, set so that neither the environment nor system CAs apply."""
    paths = {
        pycurl.CAINFO: network.ca_bundle,
        pycurl.SSLCERT: network.client_cert,
        pycurl.SSLKEY: network.client_key,
        pycurl.PROXY_CAINFO: network.proxy_ca_bundle,
        pycurl.PROXY_SSLCERT: network.proxy_client_cert,
        pycurl.PROXY_SSLKEY: network.proxy_client_key,
    }
    return {
        **{option: os.fsencode(path) for option, path in paths.items() if path},
        pycurl.CAPATH: None,
        pycurl.PROXY_CAPATH: None,
        pycurl.SSL_VERIFYPEER: True,
        pycurl.SSL_VERIFYHOST: 2,
        pycurl.PROXY: network.proxy.encode(),
        pycurl.PROXYPORT: 443 if network.proxy.startswith("https:") else 80,  # unless the address gives one
        pycurl.NOPROXY: "",
    }
