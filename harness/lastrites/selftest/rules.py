"""What a selftest must show. No I/O.

1. Every scenario passes with the sound subject, so a drill that fails everything catches nothing.
2. Each fault makes each scenario that is meant for it fail, with the sign of that fault.
3. Every scenario catches at least one fault.
"""

import re
from collections.abc import Iterable
from typing import Literal

from lastrites.errors import Outcome, worst
from lastrites.model.statement import Case
from lastrites.records import Record
from lastrites.selftest.flaw import Flaw


class Bout(Record, omit_defaults=False):
    """One scenario against one subject."""

    drill: str
    scenario: str
    fault: str | None  # None: the sound subject
    outcome: Outcome  # passed: the scenario did what it should
    detail: str | None


class Findings(Record):
    """What `--json` prints."""

    format: Literal[1]
    outcome: Outcome
    faults: int
    caught: int
    scenarios: int
    toothless: tuple[str, ...]  # scenarios that caught nothing
    problems: tuple[str, ...]  # with the run as a whole
    bouts: tuple[Bout, ...]


def judge_bout(scenario: str, flaw: Flaw | None, case: Case) -> Bout:
    def bout(outcome: Outcome, detail: str | None) -> Bout:
        return Bout(str(case.drill), scenario, flaw.subject if flaw else None, outcome, detail)

    if case.status not in ("passed", "failed"):
        return bout("inconclusive", f"{case.status}: {case.reason}")
    if flaw is None:  # 1
        return bout(case.status, case.reason)
    if case.status == "passed":  # 2
        return bout("failed", "the scenario passed")
    if sign := re.search(flaw.sign, case.reason or ""):
        return bout("passed", sign[0])
    return bout("failed", f"the scenario failed for another reason: {case.reason}")


def sum_up(bouts: Iterable[Bout], problems: Iterable[str]) -> Findings:
    bouts, problems = tuple(bouts), tuple(problems)
    sound = {bout.scenario for bout in bouts if not bout.fault and bout.outcome == "passed"}
    faulty = [bout for bout in bouts if bout.fault]
    catches = [bout for bout in faulty if bout.outcome == "passed" and bout.scenario in sound]
    faults = {bout.fault for bout in faulty}
    escaped = {bout.fault for bout in faulty if bout not in catches}
    scenarios = dict.fromkeys(bout.scenario for bout in bouts)
    biting = {bout.scenario for bout in catches}
    outcomes = [bout.outcome for bout in bouts]
    if scenarios.keys() - {bout.scenario for bout in faulty}:  # 3
        outcomes.append("failed")
    if problems or escaped:
        outcomes.append("inconclusive")
    toothless = tuple(scenario for scenario in scenarios if scenario not in biting)
    return Findings(
        1, worst(outcomes), len(faults), len(faults - escaped), len(scenarios), toothless, problems, bouts
    )
