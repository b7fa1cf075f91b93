"""Checks a plan with OPA. The plan passes only if every policy ran and denied nothing."""

import logging
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from lastrites.config.workspace import Workspace
from lastrites.controller.tofu_plan import ResourceChange, redactor_for
from lastrites.controller.tofu_redaction import Redactor
from lastrites.errors import RefusedError, UnavailableError
from lastrites.model.messages import PlanKind
from lastrites.model.tenant import Tenant
from lastrites.records import Record
from lastrites.suite import ROOT
from lastrites.tools import find_tool

log = logging.getLogger(__name__)

OUR_POLICY = ROOT / "fixtures" / "teardown_gate.rego"
QUERY = "data.lastrites.gate.deny"
OPA_SECONDS = 300
ADDRESSES_SHOWN = 20

# By reason code, most serious first: what is wrong, and a hint.
REASONS = {
    "key-in-plan": (
        "would destroy or disable a key, which only an approved shred may",
        "Move it out of the workspace with a `removed` block, as a reviewed change.",
    ),
    "other-tenant": (
        "would touch what is tagged as another tenant's, or as outside the scope",
        "Check which workspace is configured.",
    ),
    "other-account": ("would delete data in another account", "Check which workspace is configured."),
    "retained-in-plan": (
        "would delete what has to stay, or its contents or settings",
        "Move it out of the workspace with a `removed` block, as a reviewed change.",
    ),
    "unknown-action": ("has an action that the gate does not know", None),
    "not-a-destroy-plan": ("creates or updates, so it is not a destroy plan", None),
    "change-destroys": ("is a change, and would delete or replace", "Leave that to the destroy."),
    "undeclared-forget": (
        "would leave data behind",
        "Declare it as retained, or let the destroy take it. If its type holds no data, list the type in "
        "`tenant.workspace.holds_no_data`.",
    ),
    "no-teardown-tag": (
        "would delete resources that may hold data and lack the teardown tag",
        "Add the tag in the workspace's code, and apply that as a reviewed change. What cannot be tagged "
        "goes with a tagged parent in the same plan. Otherwise delete it by hand and reconcile or, if its "
        "type holds no data, list the type in `tenant.workspace.holds_no_data`.",
    ),
}


class Denial(Record):
    reason: str
    address: str


def require_policy_allows(
    plan: Mapping[str, Any], kind: PlanKind, tenant: Tenant, workspace: Workspace
) -> None:
    """Raises RefusedError unless our policy and each of the workspace's allow the plan."""
    settings = {
        "kind": kind,
        "tenant": tenant.name,
        "account_id": tenant.account_id,
        "owner_tags": tenant.owner_tags,
        "teardown_tag": {"key": workspace.teardown_tag.key, "value": workspace.teardown_tag.value},
        "retained": tenant.protected_arns(workspace.state.bucket if workspace.state else None),
        "holds_no_data": workspace.holds_no_data,
    }
    redactor = redactor_for(msgspec.convert(plan.get("resource_changes", ()), list[ResourceChange]))
    document = msgspec.json.encode({**plan, "lastrites": settings})
    denials = msgspec.convert(_evaluate(OUR_POLICY, document, redactor), list[Denial])
    if denials:
        reason = min((denial.reason for denial in denials), key=list(REASONS).index)
        addresses = sorted(redactor.address(each.address) for each in denials if each.reason == reason)
        what, hint = REASONS[reason]
        raise RefusedError(reason, f"the plan {what}: {_listed(addresses)}", hint=hint)
    # Each on its own, so that no policy can redefine another's rules, or hide that its own is undefined.
    for policy in workspace.policies:
        if messages := _evaluate(policy, document, redactor):
            said = [redactor.message(_as_text(each)) for each in messages]
            raise RefusedError("policy", f"{policy} refuses the plan: {_listed(said)}")


def _as_text(denial: object) -> str:
    return denial if isinstance(denial, str) else msgspec.json.encode(denial).decode()


def _evaluate(policy: Path, document: bytes, redactor: Redactor) -> list[Any]:
    """Returns a policy's denials, and raises RefusedError if it gives no answer."""
    log.debug("evaluating the policy %s", policy.name)
    if not policy.exists():
        raise _broken(policy, "it does not exist")
    # By its name alone, since OPA would read a colon in a path as a prefix.
    options = ("--fail", "--strict-builtin-errors", "--format=raw", "--stdin-input", f"--data={policy.name}")
    try:
        ran = subprocess.run(
            [find_tool("opa"), "eval", *options, QUERY],
            input=document,
            cwd=policy.parent,
            capture_output=True,
            timeout=OPA_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired, UnavailableError) as error:
        raise _broken(policy, f"OPA could not be run ({error})") from error
    if ran.returncode:
        said = redactor.message((ran.stderr or ran.stdout).decode(errors="replace").strip())
        raise _broken(policy, said or f"{QUERY} is undefined")
    try:
        return msgspec.json.decode(ran.stdout, type=list[Any])
    except msgspec.DecodeError as error:
        raise _broken(policy, f"{QUERY} is not a set") from error


def _broken(policy: Path, why: str) -> RefusedError:
    return RefusedError("no-gate", f"the policy {policy} gave no answer, which refuses the plan: {why}")


def _listed(items: list[str]) -> str:
    more = f", and {len(items) - ADDRESSES_SHOWN} more" if len(items) > ADDRESSES_SHOWN else ""
    return ", ".join(items[:ADDRESSES_SHOWN]) + more
