"""Has the witness observe one shred, and records the survey, baseline, scheduling, probes and verdict.

It keeps no state of its own, so a run that resumes or continues a ledger carries on where that ended.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from lastrites.controller.dependencies import Rescan
from lastrites.errors import InvalidError, UnavailableError, UsageError
from lastrites.evidence.run import CaseRecord, Run
from lastrites.model.approvals import Terms
from lastrites.model.observations import Cause, Judgement, KeyCheck, Observation, Scheduling, TrailEvent
from lastrites.model.tenant import Tenant
from lastrites.records import Record, sha256_hex
from lastrites.runbook.ledger_view import LedgerView
from lastrites.witness.carried_findings import blocking_a_destroy, with_carried_findings
from lastrites.witness.probes import AnyProbe
from lastrites.witness.shred import Witness
from lastrites.witness.verdict import (
    baseline_problems,
    describe_causes,
    judge,
    transit_problems,
    without_earlier_events,
)

MAX_FINDINGS_SHOWN = 10

R = TypeVar("R", bound=Record)


def probe_set_path(run: Run, tenant: str) -> Path:
    return run.private / f"probes-{sha256_hex(tenant.encode())[:16]}.json"


class ShredVerifier:
    def __init__(self, case: CaseRecord, witness: Witness) -> None:
        self.case = case
        self.witness = witness

    @property
    def baseline(self) -> Observation:
        if (baseline := self.latest("baseline", Observation)) is None:
            raise UsageError("no baseline has been taken, so a failed probe would prove nothing")
        return baseline

    @property
    def _view(self) -> LedgerView:
        return LedgerView(self.case.rows, self.case.run.directory)

    def latest(self, step: str, shape: type[R]) -> R | None:
        return self._view.latest(step, shape)

    def take_baseline(self, planted: Iterable[AnyProbe] = (), *, step: str = "baseline") -> tuple[Cause, ...]:
        """Records the inventory and the probes, as `baseline` or as `survey`, and returns any problems."""
        observation = self._with_carried_findings(
            self.witness.baseline(planted, self.latest("survey", Observation))
        )
        self._record(step, observation)
        return tuple(baseline_problems(observation))

    def survey(self, planted: Iterable[AnyProbe] = ()) -> None:
        """Raises unless the shred could still be proved once the destroy has run."""
        problems = self.take_baseline(planted, step="survey")
        seen = self.latest("survey", Observation)
        if findings := blocking_a_destroy(seen.inventory) if seen else []:
            listed = [
                f"{each.resource} (`{each.code}`): {each.what}" for each in findings[:MAX_FINDINGS_SHOWN]
            ]
            listed += [f"And {len(findings) - len(listed):,} more."] * (len(findings) > len(listed))
            fixes = " ".join(dict.fromkeys(each.fix for each in findings))
            raise (InvalidError if any(each.kind == "survivor" for each in findings) else UnavailableError)(
                f"the survey has findings that a destroy could hide. {' '.join(listed)}",
                hint=f"{fixes} What you accept, declare under `exceptions`.",
            )
        if problems:
            hint = "No more is destroyed until the shred can be proved."
            raise UnavailableError(f"the survey failed: {describe_causes(problems)}", hint=hint)

    def rescan(self, tenant: Tenant) -> Rescan:
        """Takes the inventory again for our controller, just before the step-up."""
        summary = self.witness.inventory("rescan").summary(self.witness.blind)
        baseline = self.latest("baseline", Observation)
        passed = baseline is not None and not any(baseline_problems(baseline))
        return Rescan(Terms.of_shred(tenant, summary), passed, sum(f.blocks for f in summary.findings))

    def check_key(self, since: datetime | None = None) -> KeyCheck:
        """Records the key's state, and any attempts on it that CloudTrail has had since then."""
        found = self.witness.check_key(since)
        self._record("glance", found)
        return found

    def record_scheduling(self, began_at: datetime) -> None:
        scheduling = self.witness.scheduling(self.baseline.inventory.key_arns, began_at, wait=False)
        self._record("scheduling", scheduling)

    def check_transit(self) -> tuple[Cause, ...]:
        before, after = self.baseline.transit, self.witness.transit()
        if before is None or after is None:
            raise UsageError("this tenant has no Transit key")
        self._record("transit", after)
        return tuple(transit_problems(before, after))

    def reach_verdict(self, supplied: Sequence[TrailEvent] = ()) -> Judgement:
        baseline, scheduling = self.baseline, self.latest("scheduling", Scheduling)
        previous = self._view.latest("probe", Observation, after=self._view.seq("baseline", "crypto-shred"))
        observation = self._with_carried_findings(
            self.witness.observe(baseline, scheduling, previous, supplied)
        )
        observation = without_earlier_events(baseline, scheduling, observation)
        self._record("probe", observation)
        judgement = judge(baseline, scheduling, observation)
        self._record("verdict", judgement)
        return judgement

    def _with_carried_findings(self, now: Observation) -> Observation:
        """Adds the findings carried over from earlier inventories, in this attempt or another."""
        view = self._view
        rows = filter(None, map(view.last, ("survey", "baseline", "probe")))
        if (last := max(rows, key=lambda row: row.seq, default=None)) is None:
            return now
        before = view.load(last, Observation)
        return with_carried_findings(now, before, destroyed=view.applied_after(last.seq))

    def _record(self, step: str, seen: Record) -> None:
        self.case.write(
            step,
            basis="observed",
            tenant=self.witness.tenant.name,
            key_arn=self.witness.tenant.key_arn,
            artifact=self.case.run.attach(step, seen),
            verdict=seen.verdict if isinstance(seen, Judgement) else None,
        )
