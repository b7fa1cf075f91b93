"""Recognises the address of an S3 object in text."""

import html
import re
import unicodedata
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

_BUCKET = r"[^\s/?]+"
_KEY = r"(?P<key>\S*)"
_S3_HOST = r"s3[\w.-]*\.amazonaws\.[a-z.]+(:\d+)?"
_FORMS = (
    rf"s3[an]?://{_BUCKET}/{_KEY}",
    rf":s3:::{_BUCKET}/{_KEY}",
    rf":s3[\w-]*:[\w-]*:\d*:(outpost/{_BUCKET}/)?(accesspoint|bucket)[/:]{_BUCKET}/(object/)?{_KEY}",
    rf"[\w-]\.{_S3_HOST}/{_KEY}",  # virtual-hosted: a bucket, a website or an access point
    rf"(?<![\w.-]){_S3_HOST}/{_BUCKET}/{_KEY}",  # path-style
    rf"\.cloudfront\.net/{_KEY}",
    rf"console\.[\w.-]+/s3/(object|buckets)/{_BUCKET}/(?P<key>[^\s?]*)",
    r"(\.amazonaws\.|console\.[\w.-]+/s3/)\S*[?&](prefix|key)=(?P<key>[^\s&]*)",
    rf"--bucket[\s=]+\S+\s+--key[\s=]+{_KEY}",
    # A presigned URL, or one of a version, whatever its host.
    r"(?P<key>X-Amz-(Signature|Credential)=|[?&](AWSAccessKeyId|Key-Pair-Id|versionId)=)",
)
# The whole bucket, or one folder at its top, which is how a tenant's share or an export is named.
_NO_OBJECT = re.compile(r"([^/]+/)?")
_CLOSING_PUNCTUATION = ".,;:!?)]}>'\"`*\N{RIGHT SINGLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}"


def holds_object_address(text: str, endpoints: Iterable[str] = ()) -> bool:
    """Returns whether the text has an object's address. `endpoints` are URLs of S3 other than AWS's own."""
    forms = list(_FORMS)
    for host in (re.escape(urlsplit(url).netloc) for url in endpoints if urlsplit(url).netloc):
        forms += (rf"(?<![\w.-]){host}/{_BUCKET}/{_KEY}", rf"\.{host}/{_KEY}")
    return any(
        not _NO_OBJECT.fullmatch(found["key"].rstrip(_CLOSING_PUNCTUATION))
        for written in {text, decoded(text)}
        for form in forms
        for found in re.finditer(form, written, re.IGNORECASE)
    )


def decoded(text: str) -> str:
    """Returns the text without URL, HTML or JSON escapes, however often applied, or invisible characters."""
    while (plainer := html.unescape(unquote(text)).replace("\\/", "/")) != text:
        text = plainer
    return "".join(char for char in unicodedata.normalize("NFKC", text) if unicodedata.category(char) != "Cf")
