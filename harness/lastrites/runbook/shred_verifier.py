"""The proof of one shred, as it builds up in the ledger: baseline, scheduling, probes, verdict.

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
from lastrites.witness.verdict import baseline_problems, describe_causes, judge, transit_problems

FINDINGS_TOLD = 10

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

    def latest(self, step: str, kind: type[R], *, since: Sequence[str] = ()) -> R | None:
        """None also if one of the steps in `since` was done after it."""
        for row in reversed(self.case.rows):
            if row.step in since and row.result == "done":
                break
            if row.step == step and row.result == "done" and row.artifact:
                return self.case.run.load(row.artifact, kind)
        return None

    def take_baseline(self, planted: Iterable[AnyProbe] = (), *, step: str = "baseline") -> tuple[Cause, ...]:
        """Returns what is wrong with it. As `survey`, it is a look before the destroy."""
        observation = self._with_traces(self.witness.baseline(planted, self.latest("survey", Observation)))
        self._record(step, observation)
        return tuple(baseline_problems(observation))

    def survey(self, planted: Iterable[AnyProbe] = ()) -> None:
        """Raises unless the shred could still be proved once the destroy has run."""
        doubts = self.take_baseline(planted, step="survey")
        seen = self.latest("survey", Observation)
        if findings := blocking_a_destroy(seen.inventory) if seen else []:
            told = [f"{each.resource} (`{each.code}`): {each.what}" for each in findings[:FINDINGS_TOLD]]
            told += [f"And {len(findings) - len(told):,} more."] * (len(findings) > len(told))
            fixes = " ".join(dict.fromkeys(each.fix for each in findings))
            raise (InvalidError if any(each.kind == "survivor" for each in findings) else UnavailableError)(
                f"the survey has findings that a destroy could hide. {' '.join(told)}",
                hint=f"{fixes} What you accept, declare under `exceptions`.",
            )
        if doubts:
            hint = "No more is destroyed until the shred can be proved."
            raise UnavailableError(f"the survey failed: {describe_causes(doubts)}", hint=hint)

    def rescan(self, tenant: Tenant) -> Rescan:
        """For our controller, just before the step-up."""
        summary = self.witness.inventory("rescan").summary(self.witness.blind)
        baseline = self.latest("baseline", Observation)
        passed = baseline is not None and not any(baseline_problems(baseline))
        return Rescan(Terms.of_shred(tenant, summary), passed, sum(f.blocks for f in summary.findings))

    def check_key(self, since: datetime | None = None) -> KeyCheck:
        check_key = self.witness.check_key(since)
        self._record("glance", check_key)
        return check_key

    def see_scheduling(self, began_at: datetime, *, wait: bool = True) -> bool:
        scheduling = self.witness.scheduling(self.baseline.inventory.key_arns, began_at, wait=wait)
        self._record("scheduling", scheduling)
        return all(key.is_scheduled for key in scheduling.keys)

    def check_transit(self) -> tuple[Cause, ...]:
        before, after = self.baseline.transit, self.witness.transit()
        if before is None or after is None:
            raise UsageError("this tenant has no Transit key")
        self._record("transit", after)
        return tuple(transit_problems(before, after))

    def reach_verdict(self, supplied: Sequence[TrailEvent] = ()) -> Judgement:
        baseline, scheduling = self.baseline, self.latest("scheduling", Scheduling)
        previous = self.latest("probe", Observation, since=("baseline", "crypto-shred"))
        observation = self._with_traces(self.witness.observe(baseline, scheduling, previous, supplied))
        self._record("probe", observation)
        judgement = judge(baseline, scheduling, observation)
        self._record("verdict", judgement)
        return judgement

    def _with_traces(self, now: Observation) -> Observation:
        """Those of every earlier look, in this attempt or another."""
        story = LedgerView(self.case.rows)
        looks = filter(None, map(story.last, ("survey", "baseline", "probe")))
        if (last := max(looks, key=lambda row: row.seq, default=None)) is None:
            return now
        before = self.case.run.load(str(last.artifact), Observation)
        return with_carried_findings(now, before, destroyed=story.applied_after(last.seq))

    def _record(self, step: str, seen: Record) -> None:
        self.case.write(
            step,
            basis="observed",
            tenant=self.witness.tenant.name,
            key_arn=self.witness.tenant.key_arn,
            artifact=self.case.run.attach(step, seen),
            verdict=seen.verdict if isinstance(seen, Judgement) else None,
        )
