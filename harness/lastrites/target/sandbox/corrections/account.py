"""Implements ListRegions, which moto lacks."""

from lastrites.target.sandbox.server.calls import ApiCall, HttpReply
from lastrites.target.sandbox.server.registry import Proceed, corrects
from lastrites.target.sandbox.server.state import enabled_regions

STATUS = "ENABLED_BY_DEFAULT"


@corrects("account", "ListRegions")
def list_regions(call: ApiCall, _: Proceed) -> HttpReply:
    wanted = STATUS in (call.params.get("RegionOptStatusContains") or [STATUS])
    regions = sorted(enabled_regions(call.caller.account_id)) if wanted else []
    return call.reply({"Regions": [{"RegionName": name, "RegionOptStatus": STATUS} for name in regions]})
