"""Lets an account hide service-managed resources from EC2's listings, unless the caller asks for them.

Here anyone can act as the managing service, by giving an `Operator`.
"""

from lastrites.target.sandbox.server.backends import backend_in_use
from lastrites.target.sandbox.server.calls import ApiCall, HttpReply
from lastrites.target.sandbox.server.registry import Proceed, corrects

# Each listing's collection in moto, and the parameter that asks for some of it by id.
LISTINGS = {
    "DescribeInstances": ("reservations", "InstanceIds"),
    "DescribeVolumes": ("volumes", "VolumeIds"),
    "DescribeNetworkInterfaces": ("enis", "NetworkInterfaceIds"),
}

_hiding: dict[str, bool] = {}  # by account
_managed: set[str] = set()


@corrects("ec2", "ModifyManagedResourceVisibility")
def set_visibility(call: ApiCall, _: Proceed) -> HttpReply:
    _hiding[call.caller.account_id] = call.params["DefaultVisibility"] == "hidden"
    return call.reply({"Visibility": {"DefaultVisibility": call.params["DefaultVisibility"]}})


@corrects("ec2", "RunInstances", "CreateVolume", "CreateNetworkInterface")
def record_managed_resources(call: ApiCall, proceed: Proceed) -> HttpReply:
    if not call.params.get("Operator"):
        return proceed()
    before, reply = _resources(call), proceed()
    _managed.update(_resources(call) - before)
    return reply


@corrects("ec2")
def hide_managed_resources(call: ApiCall, proceed: Proceed) -> HttpReply:
    """Leaves managed resources out of a listing.

    It is registered for every operation, so that it runs outside the handler that pages.
    """
    if call.operation not in LISTINGS or not _hiding.get(call.caller.account_id):
        return proceed()
    backend, (collection, by_id) = backend_in_use(call), LISTINGS[call.operation]
    if not backend or call.params.get("IncludeManagedResources") or call.params.get(by_id):
        return proceed()
    whole = getattr(backend, collection)
    setattr(backend, collection, {name: each for name, each in whole.items() if name not in _managed})
    try:
        return proceed()
    finally:
        setattr(backend, collection, whole)


def _resources(call: ApiCall) -> set[str]:
    backend = backend_in_use(call)
    return {name for collection, _ in LISTINGS.values() for name in getattr(backend, collection, ())}
