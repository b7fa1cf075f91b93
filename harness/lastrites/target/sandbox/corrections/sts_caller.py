"""Makes GetCallerIdentity name an account's root, where moto invents a user."""

from lastrites.target.sandbox.server.calls import ApiCall, HttpReply
from lastrites.target.sandbox.server.registry import Proceed, corrects, load_corrections

load_corrections("iam")  # a role's session gets its key from IAM


@corrects("sts", "GetCallerIdentity")
def get_caller_identity(call: ApiCall, proceed: Proceed) -> HttpReply:
    caller = call.caller
    if not caller.arn.endswith(":root"):
        return proceed()
    return call.reply({"UserId": caller.account_id, "Account": caller.account_id, "Arn": caller.arn})
