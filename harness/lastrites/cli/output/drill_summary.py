"""What a person reads at the end of a run."""

from collections import Counter
from collections.abc import Sequence

from lastrites.cli.output.marks import line, mark, style_of
from lastrites.cli.terminal import OUTCOME_STYLES
from lastrites.model.statement import Case
from lastrites.plugin.result import Ending
from lastrites.plugin.state import NEVER_RAN, WHOLE_RUN
from lastrites.rehearsal.cleanup_result import Aftercare
from lastrites.text import format_time

MOST_LISTED = 10


def show_ending(ending: Ending) -> None:
    line()
    _verdicts(ending)
    _troubles([case for case in ending.cases if case.status in ("failed", "inconclusive")])
    for problem in ending.problems:
        line((f"error: {problem.message}", "red"))
        line(problem.hint or "")
    counts = Counter(case.status.replace("-", " ") for case in ending.cases if case.name != WHOLE_RUN)
    tally = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    line((ending.outcome.upper(), OUTCOME_STYLES[ending.outcome]), f"  {tally} ", ("(rehearsal)", "magenta"))
    if not counts.keys() - {"not applicable", "waived"}:
        line(("No scenario passed, so nothing was proved.", "yellow"))
    if ending.partial:
        line((f"Partial run: {ending.partial}.", "yellow"))
    line()
    _subjects(ending.cases)
    places = {"Evidence": ending.evidence, "Archived": ending.archive, "Reports": ending.reports}
    for label, place in (
        *places.items(),
        *(("Log", log) for log in ending.logs),
        ("Details", ending.details),
    ):
        if place:
            line((f"{label:<10}", "bold"), place)
    line((f"{'Check it':<10}", "bold"), (ending.verify, "cyan"))
    if ending.account:
        _aftercare(ending.account)


def _aftercare(account: Aftercare) -> None:
    if account.cleaned:
        line((f"{'Clean-up':<10}", "bold"), account.cleaned.describe())
    if account.unattended:
        line(("Unattended: it was approved and signed by throwaway keys, not by people.", "yellow"))
    if account.cosign:
        line()
        line(("The officer, who must be a third person, now reads the reports and co-signs:", "bold"))
        line((f"  {account.cosign}", "cyan"))
    if account.confirm:
        date = account.confirm_after
        when = f"After {format_time(date)} (AWS may take a day longer)" if date else "Within the window"
        line()
        line((f"The key is not destroyed yet. {when}, confirm it. That also removes what was kept:", "bold"))
        line((f"  {account.confirm}", "cyan"))


def _subjects(cases: Sequence[Case]) -> None:
    for subject in dict.fromkeys(case.subject for case in cases if case.subject):
        drills = dict.fromkeys(str(case.drill) for case in cases if case.subject == subject)
        line((f"{'Drilled':<10}", "bold"), f"{subject}, in {', '.join(drills)}")


def _verdicts(ending: Ending) -> None:
    reached = [
        (case.status, ", then ".join(ending.verdicts[case.name]), case.name)
        for case in ending.cases
        if case.observed
    ]
    if not reached:
        return
    if len(reached) > MOST_LISTED:
        counts = Counter((status, verdicts) for status, verdicts, _ in reached)
        reached = [(*group, f"{count} of the scenarios") for group, count in counts.items()]
    width = max(len(verdicts) for _, verdicts, _ in reached)
    line(("Verdicts ", "bold"), ("(rehearsal)", "magenta"))
    for status, verdicts, subject in reached:
        line("  ", mark(status), (f"{verdicts:<{width}}  ", "bold"), subject)
    line()


def _troubles(cases: Sequence[Case]) -> None:
    unreached = [case for case in cases if case.reason == NEVER_RAN]
    for case in cases:
        if case.reason != NEVER_RAN or len(unreached) <= MOST_LISTED:
            line(mark(case.status), case.name, (f": {case.reason}", style_of(case.status)))
    if len(unreached) > MOST_LISTED:
        line(mark("inconclusive"), f"{len(unreached)} scenarios never ran")
    if cases:
        line()
