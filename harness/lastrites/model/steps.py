"""The runbook's steps, in order. Drills, `offboard`, the controller and `verify` all read this table.

To add a step, add a record. A step that lives in the user's own systems needs nothing more. Any other
step names a module of `lastrites.runbook.steps`, which runs it and holds the witness's check.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from lastrites.model.tenant import Tenant

ContractDate = Literal["notified_on", "end_date", "export_until", "deletion_deadline"]


@dataclass(frozen=True, kw_only=True)
class StepDefinition:
    name: str  # stored in ledgers and sent to controllers, so it never changes
    label: str  # how a report says that it is done
    module: str = "commercial"
    check: str | None = None  # what the witness must find afterwards; with none, the step is only stated
    waits_for: tuple[ContractDate, ...] = ()
    approval_of: str | None = None  # it needs a second person's approval of this earlier row's result
    needs_step_up: bool = False
    irreversible: bool = False
    read_only: bool = False  # it changes nothing of the tenant's, so an abort has nothing to undo
    attestable: bool = True  # the lead may sign a statement that it was done elsewhere
    required: bool = False  # `verify` accepts no verdict without it
    configured_by: Literal["contract", "export"] | None = None  # editing that section voids the step
    in_place_of: str | None = None  # it runs only on request, when that step is due
    lasting: bool = False  # the post-action checks confirm that it still holds
    superseded_by: str | None = None  # unless this step has been done since

    @property
    def is_commercial(self) -> bool:
        return self.module == "commercial"


_TABLE = (
    StepDefinition(
        name="prerequisites",
        label="contract terms on record",
        module="prerequisites",
        waits_for=("notified_on",),
        read_only=True,
        attestable=False,
        configured_by="contract",
    ),
    StepDefinition(name="offboarding", label="offboarding begun", check="the customer marked as offboarding"),
    StepDefinition(
        name="terminate",
        label="contract terminated",
        check="the contract terminated",
        waits_for=("end_date",),
        required=True,
    ),
    StepDefinition(
        name="revoke",
        label="leases revoked",
        check="every lease revoked",
        waits_for=("end_date",),
        required=True,
        lasting=True,
    ),
    StepDefinition(
        name="export",
        label="data exported",
        module="export",
        attestable=False,
        check="a matching copy of everything that was promised",
        configured_by="export",
    ),
    StepDefinition(
        name="export-receipt",
        label="export received",
        module="export_receipt",
        attestable=False,
        read_only=True,
        configured_by="export",
    ),
    StepDefinition(
        name="change-plan",
        label="change planned",
        module="plan",
        read_only=True,
        attestable=False,
        in_place_of="destroy-plan",
    ),
    StepDefinition(
        name="change",
        label="reviewed change applied",
        module="destroy",
        approval_of="change-plan",
        irreversible=True,
        attestable=False,
        in_place_of="destroy-plan",
    ),
    StepDefinition(
        name="reconcile",
        label="manual deletion reconciled",
        module="reconcile",
        irreversible=True,
        in_place_of="destroy-plan",
    ),
    StepDefinition(
        name="destroy-plan", label="destroy planned", module="plan", read_only=True, required=True
    ),
    StepDefinition(
        name="destroy",
        label="infrastructure destroyed",
        module="destroy",
        check="the planned resources gone, and the retained ones still there",
        waits_for=("export_until", "end_date"),
        approval_of="destroy-plan",
        irreversible=True,
        required=True,
    ),
    StepDefinition(
        name="close",
        label="record closed",
        check="the deployment's record closed",
        waits_for=("end_date",),
        lasting=True,
    ),
    StepDefinition(
        name="suspend",
        label="sign-in suspended",
        check="sign-in suspended",
        waits_for=("end_date",),
        lasting=True,
        superseded_by="purge",
    ),
    StepDefinition(
        name="crypto-shred",
        label="key shredded",
        module="shred",
        check="the deletion of the key and its replicas scheduled",
        waits_for=("export_until", "end_date"),
        approval_of="baseline",
        needs_step_up=True,
        irreversible=True,
        attestable=False,
        required=True,
    ),
    StepDefinition(
        name="purge",
        label="records purged",
        check="the organisation's records purged",
        waits_for=("deletion_deadline",),
        irreversible=True,
    ),
    StepDefinition(
        name="churned", label="marked as churned", check="the customer marked as churned", lasting=True
    ),
)

STEPS = {step.name: step for step in _TABLE}
ORDER = tuple(step.name for step in _TABLE if not step.in_place_of)
COMMERCIAL = tuple(step.name for step in _TABLE if step.is_commercial)
# Each step that needs an approval, and the row whose result the approver reviews.
DESTRUCTIVE = {step.name: step.approval_of for step in _TABLE if step.approval_of}
# The row that follows an approved shred's intent if the customer deletes the keys. Its outcome comes later.
INSTRUCTIONS = "instructions"
# The rows that must come before a verdict, in order. The approval of a required plan is one of them.
REQUIRED_ROWS = tuple(
    row
    for step in _TABLE
    if step.required
    for row in (("approve", step.name) if step.approval_of in STEPS else (step.name,))
)


def steps_of(tenant: Tenant, commercial: Collection[str] = COMMERCIAL) -> tuple[str, ...]:
    """Returns the steps that apply to this tenant, given the commercial steps that its platform has."""

    def applies(step: StepDefinition) -> bool:
        if step.is_commercial:
            return step.name in commercial
        if step.name == "export-receipt":
            return bool(tenant.export and tenant.export.recipient_key)
        return step.configured_by is None or getattr(tenant, step.configured_by) is not None

    return tuple(name for name in ORDER if applies(STEPS[name]))
