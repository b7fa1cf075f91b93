"""What an offboarding does not check, so that silence is never taken for a pass."""

from collections.abc import Iterable

from lastrites.cli.terminal import echo
from lastrites.model.observations import Cause
from lastrites.offboarding.job import Job
from lastrites.witness.post_checks import EXPECTED, left_unchecked

NO_SURVEY = Cause("survey", "what the destroy deleted, since it was only stated, with no inventory before it")


def omissions(job: Job) -> tuple[Cause, ...]:
    workspace, story = job.config.workspace, job.story
    checked = [step for step in job.actions if job.config.step(step).check]
    unproven = (
        Cause(step, f"that `{step}` still holds, except by a check that did not observe the step itself")
        for step in checked
        if step in EXPECTED and (row := story.done(step)) and row.basis != "observed"
    )
    state = workspace.state if workspace else None
    return (*left_unchecked(state, checked), *unproven, *missing_survey(job))


def missing_survey(job: Job) -> tuple[Cause, ...]:
    return (NO_SURVEY,) if job.story.done("destroy") and not job.story.last("survey") else ()


def show_omissions(causes: Iterable[Cause]) -> None:
    for cause in causes:
        echo(f"  NOT CHECKED: {cause.detail}", style="yellow")
