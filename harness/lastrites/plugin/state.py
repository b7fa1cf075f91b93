"""What the plugins share."""

from dataclasses import dataclass, field
from pathlib import Path
from time import time
from typing import Literal

import pytest

from lastrites.config.schema import Config
from lastrites.evidence.database import Mirror
from lastrites.evidence.run import CaseRecord, Run
from lastrites.model.rows import Row
from lastrites.model.statement import Case, CaseStatus
from lastrites.plugin.environment import Stage
from lastrites.suite.plan import Plan
from lastrites.suite.scenarios import PlannedScenario

NEVER_RAN = "it never ran"
WHOLE_RUN = "(the run as a whole)"


@dataclass(frozen=True)
class Order:
    """What was asked for."""

    config: Config
    plan: Plan
    out: Path


@dataclass
class StepTrace:
    text: str
    status: CaseStatus | Literal["not-run"] = "not-run"
    start: float | None = None
    stop: float | None = None
    rows: list[Row] = field(default_factory=list)


class Trace:
    """What became of one scenario. Until it is seen to finish, it is inconclusive."""

    def __init__(self, promised: PlannedScenario, run: Run) -> None:
        self.promised = promised
        self.record = CaseRecord(run, promised.name)
        self.steps = [StepTrace(f"{step.keyword} {step.name}") for step in promised.scenario.steps]
        self.current: StepTrace | None = None
        self.loose_rows: list[Row] = []  # written by fixtures, outside any step
        self.setbacks: list[tuple[CaseStatus, str]] = []
        self.start: float | None = None
        self.stop: float | None = None
        self.record.on_row.append(self._file_row)

    def _file_row(self, row: Row) -> None:
        (self.current.rows if self.current else self.loose_rows).append(row)

    def begin_step(self) -> StepTrace:
        self.current = next(step for step in self.steps if step.start is None)
        self.current.start = time()
        return self.current

    def end_step(self, status: CaseStatus) -> StepTrace | None:
        step, self.current = self.current, None
        if step:
            step.status, step.stop = status, time()
        return step

    @property
    def case(self) -> Case:
        status, reason = self._judge()
        record = self.record
        verdicts = (record.expected, record.observed)
        steps = zip(self.promised.scenario.steps, self.steps, strict=True)
        unfinished = tuple(step.name for step, trace in steps if record.expected and trace.status != "passed")
        return Case(record.name, status, *verdicts, reason, self.promised.drill, record.subject, unfinished)

    def _judge(self) -> tuple[CaseStatus, str | None]:
        if self.setbacks:
            gravity = ["failed", "inconclusive", "not-applicable", "waived"]
            return min(self.setbacks, key=lambda setback: gravity.index(setback[0]))
        if self.start is None:
            return "inconclusive", NEVER_RAN
        if self.stop is None or any(step.status != "passed" for step in self.steps):
            return "inconclusive", "it did not run to its end"
        expected, observed = self.record.expected, self.record.observed
        if expected not in (None, observed):
            unknown = observed in (None, "inconclusive")
            reason = f"the verdict should be {expected}, and is {observed or 'missing'}"
            return "inconclusive" if unknown else "failed", reason
        return "passed", None


@dataclass
class Proceedings:
    """A run under way."""

    run: Run
    traces: dict[str, Trace]  # by the scenario's name
    mirror: Mirror | None
    doubts: list[str] = field(default_factory=list)  # about the run as a whole

    def doubt(self, reason: str) -> None:
        if reason not in self.doubts:
            self.doubts.append(reason)

    def cases(self) -> list[Case]:
        cases = [trace.case for trace in self.traces.values()]
        if self.doubts:
            cases.append(Case(WHOLE_RUN, "inconclusive", reason="; ".join(self.doubts)))
        return cases


ORDER = pytest.StashKey[Order]()
STAGE = pytest.StashKey[Stage]()
PROCEEDINGS = pytest.StashKey[Proceedings]()
PROMISED = pytest.StashKey[PlannedScenario]()  # on an item


def trace_of(item: pytest.Item) -> Trace:
    return item.config.stash[PROCEEDINGS].traces[item.stash[PROMISED].name]
