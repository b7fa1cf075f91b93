"""Steps that check the registry, the zone and the reaper's summary."""

from pytest_bdd import parsers, then

from lastrites.plugin.api import not_applicable
from lastrites.rehearsal.reaper_scenario import ObservedPass, ReaperScenario
from lastrites.subject.reaper import ReaperSummary
from lastrites.target.base import Fault
from lastrites.text import pluralise
from lastrites.witness.dns.registry import RegistryRow


def _names(listed: str) -> set[str]:
    return set(listed.split(", "))


@then(parsers.re(r'"(?P<names>[^"]+)" (is|are) (still )?(?P<status>active|unreachable|dormant|offboarded)'))
@then(parsers.re(r'"(?P<names>[^"]+)" still (has|have) the status "(?P<status>[^"]+)"'))
def has_status(scenario: ReaperScenario, names: str, status: str) -> None:
    """Checks the status in the registry. A row with no status is active."""
    for name in _names(names):
        found = scenario.row(name).status or "active"
        known = found in ("active", "unreachable", "dormant", "offboarded")
        assert found == status, f"{name} is {found if known else 'in another status'}, not {status}"


@then(parsers.parse('"{name}" has no failures counted'))
def count_is_clear(scenario: ReaperScenario, name: str) -> None:
    """Checks that the count is zero or absent."""
    assert scenario.row(name).consecutive_failures in (None, "0"), f"{name} still has failures counted"


@then(parsers.parse('"{name}" has no row'))
def has_no_row(scenario: ReaperScenario, name: str) -> None:
    """Checks that the account is not in the registry."""
    assert scenario.customers[name].id not in scenario.last.after.rows, f"a row was made for {name}"


@then(parsers.parse('only the records of "{names}" are gone'))
def only_these_are_gone(scenario: ReaperScenario, names: str) -> None:
    """Checks that all their records are gone, which shows that the reaper ran, and nobody else's."""
    lost, kept = scenario.lost_and_kept()
    assert not lost - _names(names), (
        f"records of {', '.join(sorted(lost - _names(names)))} were deleted or changed"
    )
    assert not kept & _names(names), f"records of {', '.join(sorted(kept & _names(names)))} are still there"


@then("no record is gone")
def none_is_gone(scenario: ReaperScenario) -> None:
    """Checks that no record was deleted or changed. Pair it with a step that shows that the reaper ran."""
    lost, _ = scenario.lost_and_kept()
    assert not lost, f"records of {', '.join(sorted(lost))} were deleted or changed"


@then("every pass was refused by STS, and changed nothing")
def nothing_changed(scenario: ReaperScenario) -> None:
    """Checks that the target saw a refusal in each pass, and that not even a count of failures changed."""
    for number, each in enumerate(scenario.passes, 1):
        refused = any(call.operation == "AssumeRole" and call.status == 403 for call in each.calls)
        assert refused, f"pass {number} probed no account that refused it"
        assert each.after == each.before, f"pass {number} changed {_changes(each)}"


def _changes(one: ObservedPass) -> str:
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
def met_the_fault(scenario: ReaperScenario) -> None:
    """Checks that the target failed one of the reaper's calls, so that the scenario tested its fault."""
    failed = {call.operation for each in scenario.passes for call in each.calls if call.status >= 400}
    assert failed & {fault.operation for fault in scenario.faults}, (
        f"the reaper never made the call that was to fail: {' or '.join(map(_call, scenario.faults))}"
    )


def _call(fault: Fault) -> str:
    page = " for a second page" if fault.after or fault.containing == "NextToken" else ""
    return f"{fault.operation}{page}{f' in {fault.region}' if fault.region else ''}"


@then("the reaper refuses")
def refuses(scenario: ReaperScenario) -> None:
    """Checks that the exit code is not 0."""
    assert scenario.last.result.exit_code != 0, "the reaper exited with 0"


def _summary(scenario: ReaperScenario) -> ReaperSummary:
    assert not scenario.last.result.summary_error, scenario.last.result.summary_error
    return scenario.last.result.summary or not_applicable("the reaper prints no JSON summary")


@then("the summary says that the reaper refused to act")
def summary_refused(scenario: ReaperScenario) -> None:
    """Checks that `refused` is true, that it counts as an error, and that the exit code is not 0."""
    summary = _summary(scenario)
    assert summary.refused, "the summary does not say that the reaper refused"
    assert summary.errors, "the refusal is not counted as an error"
    refuses(scenario)


@then(parsers.re(r"the summary counts (?P<some>an|no) error"))
def summary_errors(scenario: ReaperScenario, some: str) -> None:
    """Checks `errors`, the count that tells an operator to investigate."""
    errors = _summary(scenario).errors
    assert bool(errors) == (some == "an"), f"the summary counts {pluralise(errors, 'error')}"


@then("the summary counts just the records that are gone")
def summary_deleted(scenario: ReaperScenario) -> None:
    """Checks that `deleted` equals the number of records that the witness saw go in the last pass."""
    claimed, seen = (
        _summary(scenario).deleted,
        len(set(scenario.last.before.records) - set(scenario.last.after.records)),
    )
    assert claimed == seen, f"the summary counts {pluralise(claimed, 'deleted record')}, and {seen} went"


@then(parsers.re(r'the summary lists just "(?P<name>[^"]+)" as (?P<what>unmanaged|never reached)'))
def summary_lists(scenario: ReaperScenario, name: str, what: str) -> None:
    """Checks that the list holds only that account's 12-digit id."""
    listed = getattr(_summary(scenario), what.replace(" ", "_"))
    assert listed == (scenario.customers[name].id,), f"the summary's {what} accounts are not just {name}"
