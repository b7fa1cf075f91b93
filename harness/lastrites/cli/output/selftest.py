"""What a person reads during a selftest, and at its end."""

from lastrites.cli.output.marks import line, mark, style_of
from lastrites.cli.terminal import OUTCOME_STYLES
from lastrites.selftest.rules import Bout, Findings


def show_bout(bout: Bout) -> None:
    if bout.fault is None:
        trouble = f": with the sound subject, {bout.detail}" if bout.detail else ""
        line(mark(bout.outcome), (bout.scenario, "bold"), (trouble, style_of(bout.outcome)))
    elif bout.outcome == "passed":
        line("    ", mark("passed"), f"caught {bout.fault}", (f": {bout.detail}", "dim"))
    else:
        line("    ", mark(bout.outcome), (f"missed {bout.fault}: {bout.detail}", style_of(bout.outcome)))


def show_findings(findings: Findings) -> None:
    line()
    for bout in findings.bouts:
        if bout.outcome != "passed":
            line(
                mark(bout.outcome),
                f"{bout.scenario}, with {bout.fault or 'the sound subject'}: {bout.detail}",
            )
    for scenario in findings.toothless:
        line(mark("failed"), f"{scenario}: it caught no fault")
    for problem in findings.problems:
        line(mark("inconclusive"), problem)
    biting = findings.scenarios - len(findings.toothless)
    line(
        (findings.outcome.upper(), OUTCOME_STYLES[findings.outcome]),
        f"  {findings.caught} of {findings.faults} faulty subjects caught. ",
        f"{biting} of {findings.scenarios} scenarios pass with the sound subject and catch a faulty one.",
    )
