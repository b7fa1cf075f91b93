"""Adds Recycle Bin rules, which moto lacks. They cannot be changed, and what they keep never expires."""

import secrets

from lastrites.target.sandbox.corrections.ec2_storage import rules
from lastrites.target.sandbox.server.calls import ApiCall, HttpReply
from lastrites.target.sandbox.server.registry import Proceed, corrects


@corrects("rbin", "CreateRule")
def create_rule(call: ApiCall, _: Proceed) -> HttpReply:
    tags = {tag["ResourceTagKey"]: tag.get("ResourceTagValue") for tag in call.params.get("ResourceTags", ())}
    rules[call.caller.account_id, call.region, call.params["ResourceType"]].append(tags)
    return call.reply(call.params | {"Identifier": secrets.token_hex(6)[:11], "Status": "available"})
