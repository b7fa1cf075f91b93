"""Makes DescribeRegions list the enabled Regions, as account:ListRegions does, and not all that exist."""

from lastrites.target.sandbox.server.calls import ApiCall, HttpReply
from lastrites.target.sandbox.server.registry import Proceed, corrects
from lastrites.target.sandbox.server.state import enabled_regions


@corrects("ec2", "DescribeRegions")
def describe_regions(call: ApiCall, _: Proceed) -> HttpReply:
    regions = [
        {"RegionName": name, "Endpoint": f"ec2.{name}.amazonaws.com", "OptInStatus": "opt-in-not-required"}
        for name in sorted(enabled_regions(call.caller.account_id))
        if name in (call.params.get("RegionNames") or [name])
    ]
    fields = {"region-name": "RegionName", "endpoint": "Endpoint", "opt-in-status": "OptInStatus"}
    for wanted in call.params.get("Filters") or ():
        regions = [region for region in regions if region[fields[wanted["Name"]]] in wanted["Values"]]
    return call.reply({"Regions": regions})
