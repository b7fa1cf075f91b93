"""What a saga acts through."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Protocol

from lastrites.controller.store import Store
from lastrites.model.approvals import Terms
from lastrites.model.messages import Plan, PlanKind
from lastrites.model.tenant import Tenant
from lastrites.records import utc_now
from lastrites.target.aws import Aws

Action = Callable[[str], None]  # takes the tenant's name, and is safe to run again


class Destroyer(Protocol):
    def plan(self, tenant: Tenant, kind: PlanKind) -> Plan: ...

    def checked(self, tenant: Tenant, plan: Plan) -> AbstractContextManager[Callable[[], None]]:
        """Makes every check that can refuse the plan, and then gives the call that applies it."""

    def is_applied(self, tenant: Tenant, plan: Plan) -> bool:
        """Asked after a crash. False when in doubt."""


class Rescan(NamedTuple):
    terms: Terms  # of a shred, as things stand now
    baseline_passed: bool
    blocking_findings: int


@dataclass(frozen=True)
class SagaDependencies:
    """Where there is `None`, only a lead's signed statement can settle the step."""

    aws: Aws
    store: Store
    commercial_steps: Mapping[str, Action | None]
    destroyer: Destroyer | None
    rescan: Callable[[Tenant], Rescan]
    undo_steps: Mapping[str, Action] = field(default_factory=dict)
    clock: Callable[[], datetime] = utc_now  # for the contract's dates
