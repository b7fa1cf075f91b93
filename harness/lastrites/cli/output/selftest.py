"""Prints the progress and the result of a selftest."""

from lastrites.cli.output.marks import line, mark, style_of
from lastrites.cli.terminal import OUTCOME_STYLES
from lastrites.selftest.rules import MutantRun, SelftestResult


def show_run(run: MutantRun) -> None:
    """Prints one line for a scenario's run against one subject."""
    if run.fault is None:
        why = f": with the sound subject, {run.detail}" if run.detail else ""
        line(mark(run.outcome), (run.scenario, "bold"), (why, style_of(run.outcome)))
    elif run.outcome == "passed":
        line("    ", mark("passed"), f"caught {run.fault}", (f": {run.detail}", "dim"))
    else:
        line("    ", mark(run.outcome), (f"missed {run.fault}: {run.detail}", style_of(run.outcome)))


def show_selftest_result(result: SelftestResult) -> None:
    """Prints what did not hold, and then the outcome with its counts."""
    line()
    for run in result.bouts:
        if run.outcome != "passed":
            line(
                mark(run.outcome),
                f"{run.scenario}, with {run.fault or 'the sound subject'}: {run.detail}",
            )
    for scenario in result.toothless:
        line(mark("failed"), f"{scenario}: it caught no fault")
    for problem in result.problems:
        line(mark("inconclusive"), problem)
    catching = result.scenarios - len(result.toothless)
    line(
        (result.outcome.upper(), OUTCOME_STYLES[result.outcome]),
        f"  {result.caught} of {result.faults} faulty subjects caught. ",
        f"{catching} of {result.scenarios} scenarios pass with the sound subject and catch a faulty one.",
    )
