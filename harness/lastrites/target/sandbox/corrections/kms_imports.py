"""Implements imported key material, which can be deleted, expire, and be imported again."""

import os
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from lastrites.target.sandbox.server import keys
from lastrites.target.sandbox.server.calls import ApiCall, HttpReply, ServiceError
from lastrites.target.sandbox.server.keys import Key
from lastrites.target.sandbox.server.registry import Proceed, corrects, timers
from lastrites.target.sandbox.server.state import clock, without_zone

HASHES = {"RSAES_OAEP_SHA_1": hashes.SHA1(), "RSAES_OAEP_SHA_256": hashes.SHA256()}
MATERIAL_BYTES = 32


class ImportParameters(NamedTuple):
    """What GetParametersForImport issued with one import token."""

    key_arn: str
    wrapping_key: rsa.RSAPrivateKey
    digest: hashes.HashAlgorithm
    valid_to: datetime


_issued: dict[bytes, ImportParameters] = {}
_expiring: dict[str, Key] = {}
# By key id, so that related multi-Region keys must all be given the same.
_first_material: dict[str, bytes] = {}


@corrects("kms", "GetParametersForImport")
def get_parameters_for_import(call: ApiCall, _: Proceed) -> HttpReply:
    key = _external_key(call)
    if not (digest := HASHES.get(call.params["WrappingAlgorithm"])):
        raise NotImplementedError("that wrapping algorithm")
    wrapping_key = _wrapping_key(int(call.params["WrappingKeySpec"].removeprefix("RSA_")))
    token, valid_to = os.urandom(32), clock.now() + timedelta(hours=24)
    _issued[token] = ImportParameters(key.arn, wrapping_key, digest, valid_to)
    public_key = wrapping_key.public_key().public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return call.reply(
        {"KeyId": key.arn, "ImportToken": token, "PublicKey": public_key, "ParametersValidTo": valid_to}
    )


@corrects("kms", "ImportKeyMaterial")
def import_material(call: ApiCall, _: Proceed) -> HttpReply:
    key = _external_key(call)
    model = call.params.get("ExpirationModel", "KEY_MATERIAL_EXPIRES")
    valid_to = call.params.get("ValidTo")
    if (model == "KEY_MATERIAL_EXPIRES") != bool(valid_to):
        raise ServiceError("ValidationException", "ValidTo goes with KEY_MATERIAL_EXPIRES, and only with it.")
    material = _unwrap(call, key)
    if len(material) != MATERIAL_BYTES or _first_material.setdefault(key.id, material) != material:
        raise ServiceError("IncorrectKeyMaterialException", "This is not the key's material.")
    key.key_material = key.first_material = material
    key.expiry = {"ExpirationModel": model}
    _expiring.pop(key.arn, None)
    if valid_to:
        key.expiry["ValidTo"] = without_zone(valid_to)
        _expiring[key.arn] = key
    if key.key_state == "PendingImport":
        keys.set_state(key, "Enabled")
    return call.reply({"KeyId": key.arn})


@corrects("kms", "DeleteImportedKeyMaterial")
def delete_material(call: ApiCall, _: Proceed) -> HttpReply:
    _delete_material(key := _external_key(call))
    return call.reply({"KeyId": key.arn})


@cache
def _wrapping_key(bits: int) -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, bits)


def _external_key(call: ApiCall) -> Key:
    key = keys.find(call, call.params["KeyId"])
    if key.origin != "EXTERNAL":
        raise ServiceError("UnsupportedOperationException", f"The origin of {key.arn} is {key.origin}.")
    return key


def _unwrap(call: ApiCall, key: Key) -> bytes:
    parameters = _issued.get(call.params["ImportToken"])
    if not parameters or parameters.key_arn != key.arn:
        raise ServiceError("InvalidImportTokenException", "The import token is not for this key.")
    if parameters.valid_to < clock.now():
        raise ServiceError("ExpiredImportTokenException", "The import token has expired.")
    scheme = padding.OAEP(padding.MGF1(parameters.digest), parameters.digest, None)
    try:
        return parameters.wrapping_key.decrypt(call.params["EncryptedKeyMaterial"], scheme)
    except ValueError as error:
        raise ServiceError("InvalidCiphertextException", "") from error


def _delete_material(key: Key) -> None:
    _expiring.pop(key.arn, None)
    key.key_material, key.expiry = None, {}
    if key.key_state in ("Enabled", "Disabled"):
        keys.set_state(key, "PendingImport")


def _expire_material() -> None:
    for key in [key for key in _expiring.values() if key.expiry["ValidTo"] <= clock.now()]:
        keys.log_by_aws(key, "DeleteExpiredKeyMaterial", key.expiry["ValidTo"])
        _delete_material(key)


timers.append(_expire_material)
