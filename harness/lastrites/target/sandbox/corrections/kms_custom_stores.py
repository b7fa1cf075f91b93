"""Lets keys be created and described in a custom key store. There is no HSM or proxy behind them."""

import secrets

from lastrites.target.sandbox.server import keys
from lastrites.target.sandbox.server.calls import ApiCall, HttpReply, ServiceError
from lastrites.target.sandbox.server.registry import Proceed, corrects

_connected: dict[tuple[str, str, str], bool] = {}  # by account, Region and id


@corrects("kms", "CreateCustomKeyStore")
def create_store(call: ApiCall, _: Proceed) -> HttpReply:
    store_id = f"cks-{secrets.token_hex(9)[:17]}"
    _connected[call.caller.account_id, call.region, store_id] = False
    return call.reply({"CustomKeyStoreId": store_id})


@corrects("kms", "ConnectCustomKeyStore")
def connect_store(call: ApiCall, _: Proceed) -> HttpReply:
    _connected[_store(call)] = True
    return call.reply({})


@corrects("kms", "CreateKey")
def create_in_store(call: ApiCall, proceed: Proceed) -> HttpReply:
    # Imported late, since the handlers of that module have to be registered after this one.
    from lastrites.target.sandbox.corrections.kms_lifecycle import describe

    if call.params.get("Origin") not in ("AWS_CLOUDHSM", "EXTERNAL_KEY_STORE"):
        return proceed()
    if not _connected[_store(call)]:
        raise ServiceError("CustomKeyStoreInvalidStateException", "The custom key store is not connected.")
    origin = call.params.pop("Origin")
    proceed()
    key = next(reversed(keys.keys_in(call.caller.account_id, call.region).values()))
    key.origin = origin
    return call.reply({"KeyMetadata": describe(key)})


def _store(call: ApiCall) -> tuple[str, str, str]:
    store = (call.caller.account_id, call.region, call.params.get("CustomKeyStoreId", ""))
    if store not in _connected:
        raise ServiceError("CustomKeyStoreNotFoundException", "There is no such custom key store.")
    return store
