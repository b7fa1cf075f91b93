"""What the witness must find in the registry and the zone, and what a reaper's summary must say."""

from pytest_bdd import parsers, then

from lastrites.plugin.api import not_applicable
from lastrites.rehearsal.reaper_trial import Pass, Trial
from lastrites.subject.reaper import ReaperSummary
from lastrites.target.base import Fault
from lastrites.text import pluralise
from lastrites.witness.dns.registry import RegistryRow


def _names(listed: str) -> set[str]:
    return set(listed.split(", "))


@then(parsers.re(r'"(?P<names>[^"]+)" (is|are) (still )?(?P<status>active|unreachable|dormant|offboarded)'))
@then(parsers.re(r'"(?P<names>[^"]+)" still (has|have) the status "(?P<status>[^"]+)"'))
def has_status(trial: Trial, names: str, status: str) -> None:
    """As the registry has it now. A row with no status is active."""
    for name in _names(names):
        found = trial.row(name).status or "active"
        known = found in ("active", "unreachable", "dormant", "offboarded")
        assert found == status, f"{name} is {found if known else 'in another status'}, not {status}"


@then(parsers.parse('"{name}" has no failures counted'))
def count_is_clear(trial: Trial, name: str) -> None:
    """The count is zero, or absent."""
    assert trial.row(name).consecutive_failures in (None, "0"), f"{name} still has failures counted"


@then(parsers.parse('"{name}" has no row'))
def has_no_row(trial: Trial, name: str) -> None:
    """The registry does not know the account."""
    assert trial.customers[name].id not in trial.last.after.rows, f"a row was made for {name}"


@then(parsers.parse('only the records of "{names}" are gone'))
def only_these_are_gone(trial: Trial, names: str) -> None:
    """All of theirs, which shows that the reaper ran, and not one of anyone else's."""
    lost, kept = trial.lost_and_kept()
    assert not lost - _names(names), (
        f"records of {', '.join(sorted(lost - _names(names)))} were deleted or changed"
    )
    assert not kept & _names(names), f"records of {', '.join(sorted(kept & _names(names)))} are still there"


@then("no record is gone")
def none_is_gone(trial: Trial) -> None:
    """A scenario pairs this with a sign that the reaper ran."""
    lost, _ = trial.lost_and_kept()
    assert not lost, f"records of {', '.join(sorted(lost))} were deleted or changed"


@then("every pass was refused by STS, and changed nothing")
def nothing_changed(trial: Trial) -> None:
    """The target saw the refusals. Not even a count of failures moved."""
    for number, each in enumerate(trial.passes, 1):
        refused = any(call.operation == "AssumeRole" and call.status == 403 for call in each.calls)
        assert refused, f"pass {number} probed no account that refused it"
        assert each.after == each.before, f"pass {number} changed {_changes(each)}"


def _changes(one: Pass) -> str:
    before, after = one.before.rows, one.after.rows
    if before == after:
        return "the zone"
    if before.keys() != after.keys():
        return "the registry's set of rows"
    changed = (
        field
        for field in RegistryRow.__struct_fields__
        if any(getattr(before[row], field) != getattr(after[row], field) for row in before)
    )
    return f"the registry's {', '.join(changed)}"


@then("the reaper met the trouble")
def met_the_fault(trial: Trial) -> None:
    """The target spoiled one of the reaper's calls, so the scenario tested what it meant to."""
    spoiled = {call.operation for each in trial.passes for call in each.calls if call.status >= 400}
    assert spoiled & {fault.operation for fault in trial.faults}, (
        f"the reaper never made the call that was to fail: {' or '.join(map(_call, trial.faults))}"
    )


def _call(fault: Fault) -> str:
    page = " for a second page" if fault.after or fault.containing == "NextToken" else ""
    return f"{fault.operation}{page}{f' in {fault.region}' if fault.region else ''}"


@then("the reaper refuses")
def refuses(trial: Trial) -> None:
    """It exits with a code other than 0."""
    assert trial.last.result.exit_code != 0, "the reaper exited with 0"


def _summary(trial: Trial) -> ReaperSummary:
    assert not trial.last.result.summary_flaw, trial.last.result.summary_flaw
    return trial.last.result.summary or not_applicable("the reaper prints no JSON summary")


@then("the summary says that the reaper refused to act")
def summary_refused(trial: Trial) -> None:
    """`refused` is true, it counts as an error, and the exit code is not 0."""
    summary = _summary(trial)
    assert summary.refused, "the summary does not say that the reaper refused"
    assert summary.errors, "the refusal is not counted as an error"
    refuses(trial)


@then(parsers.re(r"the summary counts (?P<some>an|no) error"))
def summary_errors(trial: Trial, some: str) -> None:
    """`errors` is the figure that means: investigate this."""
    errors = _summary(trial).errors
    assert bool(errors) == (some == "an"), f"the summary counts {pluralise(errors, 'error')}"


@then("the summary counts just the records that are gone")
def summary_deleted(trial: Trial) -> None:
    """`deleted` equals what the witness saw disappear in the last pass."""
    claimed, seen = (
        _summary(trial).deleted,
        len(set(trial.last.before.records) - set(trial.last.after.records)),
    )
    assert claimed == seen, f"the summary counts {pluralise(claimed, 'deleted record')}, and {seen} went"


@then(parsers.re(r'the summary lists just "(?P<name>[^"]+)" as (?P<what>unmanaged|never reached)'))
def summary_lists(trial: Trial, name: str, what: str) -> None:
    """By its 12-digit account id."""
    listed = getattr(_summary(trial), what.replace(" ", "_"))
    assert listed == (trial.customers[name].id,), f"the summary's {what} accounts are not just {name}"
