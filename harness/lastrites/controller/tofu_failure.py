"""Says why OpenTofu or Terraform failed. No I/O.

Its output can hold secrets and objects' names, so none of it is quoted. A cause is told in our own words,
with at most the name, status and error code of a call to AWS.
"""

import re
from typing import NamedTuple

from lastrites.error_hints import BY_AWS_CODE, CHECK_THE_NETWORK, SIGN_IN

DECORATION = re.compile(r"\x1b\[[0-9;]*m|[│╷╵]")
FAILED_CALL = re.compile(
    r"operation error (?P<service>[A-Z][A-Za-z0-9 ]{1,40}): (?P<operation>[A-Z][A-Za-z0-9]{1,60}), "
    r"(?:exceeded maximum number of attempts, \d+, )?https response error StatusCode: (?P<status>[1-5]\d\d), "
    r"(?:RequestID: \S*, (?:HostID: \S*, )?(?:api error )?(?P<code>[A-Z][A-Za-z.]{1,60}):)?"
)
ABOUT_THE_STATE = re.compile(r"(?:Failed to|Error) (?:refresh|load|get|pull)(?:ing)? (?:the )?state")
CODE_BY_STATUS = {"403": "AccessDenied"}  # the answer to a HEAD has no body, and so no code


class Failure(NamedTuple):
    cause: str
    advice: str = ""


# By what the program prints. The first that fits decides.
KNOWN = {
    r"Backend initialization required|Backend configuration changed|Module (?:is )?not installed"
    r"|Module source has changed|Inconsistent dependency lock file|Required plugins are not installed": (
        Failure("the folder is not initialised for this code", "Run `{program} init` there.")
    ),
    r"failed to get shared config profile": Failure(
        "the AWS profile that it was given does not exist",
        "Check AWS_PROFILE, and any `profile` of the backend or the provider.",
    ),
    r"No valid credential sources found": Failure("it found no AWS credentials that work", SIGN_IN),
    r"Error acquiring the state lock(?!.*StatusCode: 403)": Failure(
        "the state's lock could not be taken", "Wait for whoever holds it."
    ),
    r"Moved resource instances excluded by targeting": Failure(
        "the code moves resources, and that has not been applied", "Apply it as a reviewed change."
    ),
    r"lifecycle\.prevent_destroy|has prevent_destroy set": Failure(
        "a resource has `prevent_destroy`", "Take that out of the code, or list the resource as retained."
    ),
    r"No value for required variable": Failure(
        "a variable has no value", "Give its file in `tenant.workspace.var_files`."
    ),
    r"request send failed": Failure("AWS could not be reached", CHECK_THE_NETWORK),
}


def explain(output: bytes, program: str) -> Failure | None:
    """Returns the cause that a failed command's output gives, if it is one that we know."""
    text = " ".join(DECORATION.sub(" ", output.decode(errors="replace")).split())
    for pattern, known in KNOWN.items():
        if re.search(pattern, text):
            return Failure(known.cause, known.advice.format(program=program))
    where = "its backend could not reach the state" if ABOUT_THE_STATE.search(text) else ""
    if (call := FAILED_CALL.search(text)) is None:
        return Failure(where) if where else None
    service, operation, status, code = call.groups("")
    answer = f"{service} answered {operation} with {status} {code}".rstrip()
    advice = BY_AWS_CODE.get(code) or BY_AWS_CODE.get(CODE_BY_STATUS.get(status, ""), "")
    return Failure(f"{where}: {answer}" if where else answer, advice.format(operation=operation))
