"""Signs a message or its digest so that it verifies offline. A bad signature is an error, as on AWS."""

from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, utils

from lastrites.target.sandbox.server import keys
from lastrites.target.sandbox.server.calls import ApiCall, HttpReply, ServiceError
from lastrites.target.sandbox.server.registry import Proceed, corrects

HASHES = {"256": hashes.SHA256(), "384": hashes.SHA384(), "512": hashes.SHA512()}
MAX_MESSAGE_BYTES = 4096


@corrects("kms", "Sign", "Verify")
def sign_or_verify(call: ApiCall, _: Proceed) -> HttpReply:
    key = keys.find(call, call.params["KeyId"])
    algorithm, message = call.params["SigningAlgorithm"], call.params["Message"]
    if key.key_usage != "SIGN_VERIFY" or algorithm not in key.signing_algorithms:
        raise ServiceError("InvalidKeyUsageException", f"{key.arn} does not sign with {algorithm}.")
    private_key = key.private_key.private_key
    scheme = _scheme(algorithm, message, call.params.get("MessageType") == "DIGEST")
    result = {"KeyId": key.arn, "SigningAlgorithm": algorithm}
    if call.operation == "Sign":
        return call.reply(result | {"Signature": private_key.sign(message, *scheme)})
    try:
        private_key.public_key().verify(call.params["Signature"], message, *scheme)
    except InvalidSignature as error:
        raise ServiceError("KMSInvalidSignatureException", "") from error
    return call.reply(result | {"SignatureValid": True})


def _scheme(algorithm: str, message: bytes, is_digest: bool) -> tuple[Any, ...]:
    if not (digest := HASHES.get(algorithm[-3:])):
        raise NotImplementedError(algorithm)
    if len(message) > MAX_MESSAGE_BYTES or (is_digest and len(message) != digest.digest_size):
        raise ServiceError("ValidationException", f"The message has the wrong length for {algorithm}.")
    hashing = utils.Prehashed(digest) if is_digest else digest
    if algorithm.startswith("ECDSA"):
        return (ec.ECDSA(hashing),)
    if "PSS" in algorithm:
        return padding.PSS(padding.MGF1(digest), digest.digest_size), hashing
    return padding.PKCS1v15(), hashing
