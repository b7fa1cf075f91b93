"""Who takes part in a run in an account: the enrolled people for the game day, and throwaways otherwise."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import get_args

import msgspec
import tomlkit

from lastrites.approval.rules import STEP_UP_LIFETIME
from lastrites.approval.signatory import Cast, Signatory
from lastrites.approval.signers import load_runner, load_signatory
from lastrites.approval.trust_file import load_trust
from lastrites.config.offboarding import ControlConfig, StoreConfig, TenantConfig
from lastrites.config.schema import Config
from lastrites.errors import UnavailableError, UsageError
from lastrites.model.approvals import Request
from lastrites.model.envelope import Envelope
from lastrites.model.impact import Impact
from lastrites.model.tenant import Contract
from lastrites.model.trust import Role, Trust
from lastrites.offboarding.invocation import Invocation
from lastrites.offboarding.people import StoreApprover
from lastrites.offboarding.shared_store import SharedStore
from lastrites.records import utc_now
from lastrites.rehearsal.game_day import GameDay, RemoteSignatory
from lastrites.runbook.context import Reviewed
from lastrites.runbook.results import NextAction, WaitingError
from lastrites.text import format_time

log = logging.getLogger(__name__)

POLL_SECONDS = 1
OR_UNATTENDED = "Or add --unattended, for a run with throwaway keys."


def throwaway_cast() -> Cast:
    """Returns people with new keys, whose names say in every row that they are throwaways."""
    return Cast.throwaway({role: f"throwaway-{role}" for role in get_args(Role)})


def enrolled_trust(config: Config) -> Trust:
    if not (config.evidence.trust and config.evidence.runner_key):
        raise UsageError(
            "a game day needs `trust` and `runner_key` under `[evidence]`",
            hint=f"`lastrites keys` makes and enrols keys. {OR_UNATTENDED}",
        )
    if not config.evidence.trust.exists():
        raise UsageError(
            f"there is no trust file at {config.evidence.trust}",
            hint=f"`lastrites keys enrol` makes it. {OR_UNATTENDED}",
        )
    return load_trust(config.evidence.trust)


def lead_address(config: Config) -> str:
    if (address := config.game_day.lead_address) is None:
        raise UsageError("a game day needs `lead_key` under `[game_day]`", hint=OR_UNATTENDED)
    return address


def holders(trust: Trust, role: Role) -> list[str]:
    """Returns those who could act in this role today. An approver needs a step-up key too."""
    now, needed = utc_now(), {"signing", "step-up"} if role == "approver" else {"signing"}
    return [
        person.name
        for person in trust.for_new_acts().people
        if person.holds(role, now)
        and person.is_valid_at(now)
        and needed <= {key.use for key in person.keys if key.is_valid_at(now)}
    ]


def require_approver(trust: Trust, lead: str | None) -> None:
    if not set(holders(trust, "approver")) - {lead}:
        raise UsageError(
            "the trust file has no approver, other than the lead, with a signing key and a step-up key",
            hint=f"`lastrites keys enrol NAME --role approver`, and again with --step-up. {OR_UNATTENDED}",
        )


@dataclass(frozen=True)
class Enrolled:
    """The keys that are at this terminal. They are opened first, so that none fails after an hour."""

    trust: Trust
    runner: Signatory
    lead: Signatory | None

    @classmethod
    def load(cls, config: Config, *, game_day: bool) -> "Enrolled":
        trust, lead = enrolled_trust(config), None
        if game_day:
            lead = load_signatory(trust, None, "lead", key=lead_address(config))
            require_approver(trust, lead.name)
        return cls(trust, load_runner(trust, config.evidence), lead)

    def cast(self) -> Cast | None:
        """Returns the people of the game day, if it has a lead. The officer comes later, with `cosign`."""
        approver, officer = RemoteSignatory("the approver", {}, RemoteApprover), Signatory("the officer", {})
        return Cast(self.lead, approver, officer, self.runner, self.trust) if self.lead else None


class RemoteApprover:
    """Waits for an approver who runs `lastrites approve`, as they would for a real offboarding."""

    def __init__(self, day: GameDay) -> None:
        self._day = day

    @cached_property
    def _tenant(self) -> TenantConfig:
        tenant, today = self._day.staged.details(), utc_now().date()
        return TenantConfig(
            name=tenant.name,
            account_id=tenant.account_id,
            region=self._day.aws.region,
            key=tenant.key_arn,
            store=StoreConfig(self._day.halt_store.bucket),
            contract=Contract(today, today, today + timedelta(days=30)),
            scope=tenant.scope,
            control=ControlConfig(tenant.control.key_arn),
            window_days=tenant.window_days,
        )

    @cached_property
    def _file(self) -> Path:
        text = tomlkit.dumps({"tenant": msgspec.json.decode(msgspec.json.encode(self._tenant))})
        return self._day.case.run.write_private(f"{self._tenant.name}.toml", text.encode())

    @cached_property
    def _store(self) -> StoreApprover:
        return StoreApprover(SharedStore(self._day.aws, self._tenant), self._tenant, self._day.lead)

    def send(self, request: Envelope, reviewed: Reviewed, impact: Impact | None) -> None:
        self._store.send(request, reviewed, impact)

    def has_request(self, request: Envelope) -> bool:
        return self._store.has_request(request)

    def approval(self, request: Envelope) -> Envelope:
        asked = Request.claimed_by(request)
        what = f"a second person to approve the {asked.terms.action}"
        return self._wait(what, "--key", asked.expires_at, lambda: self._store.approval(request))

    def step_up(self, request: Envelope, nonce: str, issued_at: datetime) -> Envelope:
        answer = partial(self._store.step_up, request, nonce, issued_at)
        return self._wait("the approver's step-up", "--step-up-key", issued_at + STEP_UP_LIFETIME, answer)

    def withdraw(self) -> None:
        self._store.withdraw()

    def _wait(
        self, what: str, option: str, until: datetime, answer: Callable[[], Envelope | None]
    ) -> Envelope:
        found = answer()  # first, since asking is what leaves a challenge in the store
        who = f"The approver, with a copy of {self._file} and credentials for this account"
        waiting = WaitingError(
            f"for {what}, until {format_time(until)}", NextAction(who, "approve", (option,))
        )
        pause = Invocation(self._file).pause_for(waiting)
        for line in ("", pause.why, *pause.instructions()):
            log.warning(line)
        while found is None:
            if utc_now() >= until:
                raise UnavailableError(f"waited in vain for {what}")
            time.sleep(POLL_SECONDS)
            found = answer()
        return found
