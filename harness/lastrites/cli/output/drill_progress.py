"""Prints a run's progress: each step of a short drill, and one line for each scenario of a long one."""

from collections import Counter

from rich.text import Text

from lastrites.cli.output.marks import Part, line, mark, style_of
from lastrites.cli.terminal import console
from lastrites.plugin.state import RunState, ScenarioState, StepState
from lastrites.suite.plan import RunPlan
from lastrites.target.base import Target
from lastrites.text import printable

MAX_SCENARIOS_IN_FULL = 12
SLOW_SECONDS = 0.1


class DrillProgress:
    """A pytest plugin that prints scenarios and steps as they end."""

    def __init__(self, plan: RunPlan, *, every_step: bool) -> None:
        self.summaries = {drill.name: drill.summary for drill in plan.drills}
        self.sizes = Counter(planned.drill for planned in plan.scenarios)
        self.every_step = every_step
        self.in_full = every_step
        self.started = 0
        self.drill: str | None = None
        self.feature: object = None
        self.spinner = console().status("") if console().is_interactive else None

    def pytest_lastrites_begin(self, run_state: RunState, target: Target) -> None:
        line(("Rehearsal ", "bold magenta"), (run_state.run.id, "bold"), f" on {target.backend}")
        if self.spinner:
            self.spinner.start()

    def pytest_lastrites_scenario(self, state: ScenarioState) -> None:
        if state.stop is None:
            self._start(state)
        else:
            self._finish(state)

    def pytest_lastrites_step(self, step: StepState) -> None:
        if step.stop is None:
            self._update_spinner(step.text)
        elif self.in_full:
            _print_step(step)

    def pytest_sessionfinish(self) -> None:
        self._update_spinner("Sealing the evidence")

    def pytest_unconfigure(self) -> None:
        if self.spinner:
            self.spinner.stop()

    def _start(self, state: ScenarioState) -> None:
        planned = state.planned
        self.started += 1
        if planned.drill != self.drill:
            self.drill = planned.drill
            self.in_full = self.every_step or self.sizes[self.drill] <= MAX_SCENARIOS_IN_FULL
            line()
            line((self.drill, "bold cyan"), f"  {self.summaries[self.drill]}")
        if (feature := planned.scenario.feature) is not self.feature:
            self.feature = feature
            line((f"  {feature.keyword}: {feature.name}", "dim"))
        if self.in_full:
            line()
            line((f"  {planned.name}", "bold"))
        self._update_spinner(planned.name)

    def _finish(self, state: ScenarioState) -> None:
        case = state.case
        if not self.in_full:
            line("  ", mark(case.status), case.name, _duration(state.start, state.stop))
            for step in state.steps:
                if step.status in ("failed", "inconclusive") or step.skip_reason:
                    _print_step(step)
        if case.reason:
            line((f"      {case.status.replace('-', ' ')}: {case.reason}", style_of(case.status)))

    def _update_spinner(self, doing: str) -> None:
        if self.spinner:
            text = f"[{self.started}/{self.sizes.total()}] {printable(doing)}"
            self.spinner.update(Text(text, style="dim", no_wrap=True, overflow="ellipsis"))


def _print_step(step: StepState) -> None:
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
    if step.skip_reason:
        line((f"        not applicable: {step.skip_reason}", style_of(step.status)))


def _duration(start: float | None, stop: float | None) -> Part:
    seconds = stop - start if start and stop else 0
    return (f"  {seconds:.1f}s", "dim") if seconds >= SLOW_SECONDS else ""
