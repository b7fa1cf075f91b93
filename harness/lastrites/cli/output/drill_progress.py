"""Shows a run as it happens: step by step for a short drill, and a line a scenario for a long one."""

from collections import Counter

from rich.text import Text

from lastrites.cli.output.marks import Part, line, mark, style_of
from lastrites.cli.terminal import console
from lastrites.plugin.state import Proceedings, StepTrace, Trace
from lastrites.suite.plan import Plan
from lastrites.target.base import Target
from lastrites.text import printable

MOST_SCENARIOS_IN_FULL = 12
SLOW_SECONDS = 0.1


class Progress:
    def __init__(self, plan: Plan, *, every_step: bool) -> None:
        self.summaries = {drill.name: drill.summary for drill in plan.drills}
        self.sizes = Counter(promised.drill for promised in plan.scenarios)
        self.every_step = every_step
        self.in_full = every_step
        self.started = 0
        self.drill: str | None = None
        self.feature: object = None
        self.spinner = console().status("") if console().is_interactive else None

    def pytest_lastrites_begin(self, proceedings: Proceedings, target: Target) -> None:
        line(("Rehearsal ", "bold magenta"), (proceedings.run.id, "bold"), f" on {target.backend}")
        if self.spinner:
            self.spinner.start()

    def pytest_lastrites_scenario(self, trace: Trace) -> None:
        if trace.stop is None:
            self._start(trace)
        else:
            self._finish(trace)

    def pytest_lastrites_step(self, step: StepTrace) -> None:
        if step.stop is None:
            self._busy(step.text)
        elif self.in_full:
            _step_line(step)

    def pytest_sessionfinish(self) -> None:
        self._busy("Sealing the evidence")

    def pytest_unconfigure(self) -> None:
        if self.spinner:
            self.spinner.stop()

    def _start(self, trace: Trace) -> None:
        promised = trace.promised
        self.started += 1
        if promised.drill != self.drill:
            self.drill = promised.drill
            self.in_full = self.every_step or self.sizes[self.drill] <= MOST_SCENARIOS_IN_FULL
            line()
            line((self.drill, "bold cyan"), f"  {self.summaries[self.drill]}")
        if (feature := promised.scenario.feature) is not self.feature:
            self.feature = feature
            line((f"  {feature.keyword}: {feature.name}", "dim"))
        if self.in_full:
            line()
            line((f"  {promised.name}", "bold"))
        self._busy(promised.name)

    def _finish(self, trace: Trace) -> None:
        case = trace.case
        if not self.in_full:
            line("  ", mark(case.status), case.name, _duration(trace.start, trace.stop))
            for step in trace.steps:
                if step.status in ("failed", "inconclusive"):
                    _step_line(step)
        if case.reason:
            line((f"      {case.status.replace('-', ' ')}: {case.reason}", style_of(case.status)))

    def _busy(self, doing: str) -> None:
        if self.spinner:
            text = f"[{self.started}/{self.sizes.total()}] {printable(doing)}"
            self.spinner.update(Text(text, style="dim", no_wrap=True, overflow="ellipsis"))


def _step_line(step: StepTrace) -> None:
    keyword, _, rest = step.text.partition(" ")
    verdicts = [(f"  {row.verdict}", "bold magenta") for row in step.rows if row.verdict]
    line(
        "    ",
        mark(step.status),
        (keyword, "cyan"),
        f" {rest}",
        *verdicts[-1:],
        _duration(step.start, step.stop),
    )


def _duration(start: float | None, stop: float | None) -> Part:
    seconds = stop - start if start and stop else 0
    return (f"  {seconds:.1f}s", "dim") if seconds >= SLOW_SECONDS else ""
