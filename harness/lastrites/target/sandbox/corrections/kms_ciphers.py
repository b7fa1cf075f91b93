"""Implements symmetric encryption. A ciphertext names its key's account and id, so replicas decrypt it."""

import os
from typing import Any

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from lastrites.target.sandbox.server import keys
from lastrites.target.sandbox.server.calls import ApiCall, HttpReply, ServiceError
from lastrites.target.sandbox.server.keys import Key
from lastrites.target.sandbox.server.registry import Proceed, corrects

ALGORITHM = "SYMMETRIC_DEFAULT"
DATA_KEY_BYTES = {"AES_128": 16, "AES_256": 32}
MAX_PLAINTEXT_BYTES = 4096
MAX_DATA_KEY_BYTES = 1024


class Ciphertext(msgspec.Struct, array_like=True):
    account_id: str
    key_id: str
    nonce: bytes
    sealed: bytes


@corrects("kms", "Encrypt")
def encrypt(call: ApiCall, _: Proceed) -> HttpReply:
    if not 0 < len(call.params["Plaintext"]) <= MAX_PLAINTEXT_BYTES:
        raise ServiceError("ValidationException", f"Plaintext must have 1 to {MAX_PLAINTEXT_BYTES} bytes.")
    return _reply(
        call, _encrypt(call, call.params["Plaintext"], "Encrypt") | {"EncryptionAlgorithm": ALGORITHM}
    )


@corrects("kms", "GenerateDataKey", "GenerateDataKeyWithoutPlaintext")
def generate_data_key(call: ApiCall, _: Proceed) -> HttpReply:
    spec, size = call.params.get("KeySpec"), call.params.get("NumberOfBytes")
    length = size or DATA_KEY_BYTES.get(spec or "", 0)
    if (spec and size) or not 0 < length <= MAX_DATA_KEY_BYTES:
        raise ServiceError("ValidationException", "Give either a KeySpec or a NumberOfBytes up to 1024.")
    plaintext = os.urandom(length)
    # The reply has only the members that the operation's model has.
    return _reply(call, _encrypt(call, plaintext, call.operation) | {"Plaintext": plaintext})


@corrects("kms", "Decrypt")
def decrypt(call: ApiCall, _: Proceed) -> HttpReply:
    if call.params.get("DryRun") and "IGNORE_CIPHERTEXT" in call.params.get("DryRunModifiers", ()):
        _cipher(call, keys.find(call, call.params.get("KeyId", "")), "Decrypt", "")
        return _reply(call, {})
    key, plaintext = _decrypt(call, "Decrypt")
    return _reply(call, {"KeyId": key.arn, "Plaintext": plaintext, "EncryptionAlgorithm": ALGORITHM})


@corrects("kms", "ReEncrypt")
def re_encrypt(call: ApiCall, _: Proceed) -> HttpReply:
    source, plaintext = _decrypt(call, "ReEncryptFrom", "Source")
    algorithms = {"SourceEncryptionAlgorithm": ALGORITHM, "DestinationEncryptionAlgorithm": ALGORITHM}
    sealed = _encrypt(call, plaintext, "ReEncryptTo", "Destination")
    return _reply(call, sealed | algorithms | {"SourceKeyId": source.arn})


def _reply(call: ApiCall, result: dict[str, Any]) -> HttpReply:
    if call.params.get("DryRun"):
        raise ServiceError("DryRunOperationException", "The request would have succeeded.")
    return call.reply(result)


def _encrypt(call: ApiCall, plaintext: bytes, action: str, side: str = "") -> dict[str, Any]:
    key, nonce = keys.find(call, call.params[f"{side}KeyId"]), os.urandom(12)
    cipher, bound = _cipher(call, key, action, side)
    blob = Ciphertext(key.account_id, key.id, nonce, cipher.encrypt(nonce, plaintext, bound))
    return {"KeyId": key.arn, "CiphertextBlob": msgspec.msgpack.encode(blob)}


def _decrypt(call: ApiCall, action: str, side: str = "") -> tuple[Key, bytes]:
    try:
        blob = msgspec.msgpack.decode(call.params.get("CiphertextBlob", b""), type=Ciphertext)
        if not (key := keys.keys_in(blob.account_id, call.region).get(blob.key_id)):
            raise keys.unknown_or_denied()
        if (named := call.params.get(f"{side}KeyId")) and keys.find(call, named) is not key:
            raise ServiceError(
                "IncorrectKeyException", "The key that you named did not make this ciphertext."
            )
        cipher, bound = _cipher(call, key, action, side)
        return key, cipher.decrypt(blob.nonce, blob.sealed, bound)
    except (msgspec.MsgspecError, InvalidTag, ValueError) as error:
        raise ServiceError("InvalidCiphertextException", "") from error


def _cipher(call: ApiCall, key: Key, action: str, side: str) -> tuple[AESGCM, bytes]:
    """Checks that the key may be used, and returns its cipher and the associated data.

    That data holds the key's id, so another key with the same imported material decrypts nothing.
    """
    context = call.params.get(f"{side}EncryptionContext") or {}
    call.logged.setdefault("resources", []).append(keys.resource(key))
    keys.authorize(call, key, action, {"kms:encryptionalgorithm": ALGORITHM}, context=context)
    keys.require_usable(key)
    if key.key_usage != "ENCRYPT_DECRYPT":
        raise ServiceError("InvalidKeyUsageException", f"{key.arn} is for {key.key_usage}.")
    if key.key_spec != ALGORITHM:
        raise NotImplementedError("encryption with an asymmetric key")
    material = key.key_material or key.first_material  # its deletion may not have spread
    return AESGCM(material), msgspec.json.encode((key.id, context), order="sorted")
