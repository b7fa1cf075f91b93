"""Steps that run the reaper, pass time, and inject AWS errors."""

from datetime import timedelta

from pytest_bdd import given, parsers, when

from lastrites.plugin.api import not_applicable
from lastrites.records import utc_now
from lastrites.rehearsal.reaper_scenario import ReaperScenario
from lastrites.target.base import Fault

from .reaper_accounts import FAR_REGION

LIST, CHANGE = "ListResourceRecordSets", "ChangeResourceRecordSets"


@when("the reaper runs")
def runs(scenario: ReaperScenario) -> None:
    """Runs one pass. The witness reads the registry and the zone before and after."""
    scenario.run_pass()


@when(parsers.re(r"the reaper runs (?P<times>twice|K-1 times|K times)"))
def runs_often(scenario: ReaperScenario, times: str) -> None:
    """Runs several passes. Two allow for a reaper that marks in one pass and deletes in the next."""
    for _ in range(
        {"twice": 2, "K-1 times": scenario.failure_limit - 1, "K times": scenario.failure_limit}[times]
    ):
        scenario.run_pass()


@when(parsers.re(r"(?P<span>ten minutes|N days and five minutes) pass"))
def time_passes(scenario: ReaperScenario, span: str) -> None:
    """Moves the registry's timestamps back."""
    long = scenario.dormant_after + timedelta(minutes=5)
    scenario.platform.pass_time(timedelta(minutes=10) if span == "ten minutes" else long)


@when(parsers.parse('an operator offboards "{name}"'))
def offboards(scenario: ReaperScenario, name: str) -> None:
    """Runs the reaper's own offboard command."""
    if not scenario.subject.can_offboard:
        not_applicable("the config gives the reaper no `offboard` command")
    scenario.offboard(scenario.customers[name].id)


@when(parsers.parse('"{name}" is marked {status} while the reaper is probing it'))
def marked_meanwhile(scenario: ReaperScenario, name: str, status: str) -> None:
    """Runs a pass, and holds the reaper's AssumeRole call until the row has been changed."""
    customer = scenario.customers[name]
    scenario.run_pass_racing(
        f"probed {name}",
        {"service": "sts", "operation": "AssumeRole", "containing": customer.role_name},
        lambda: scenario.platform.write_row(customer.id, status=status, status_changed_at=utc_now()),
    )


@when(parsers.parse('"{name}" starts an instance while the reaper is asking for the zone'))
def started_meanwhile(scenario: ReaperScenario, name: str) -> None:
    """Runs a pass, and holds the listing until the instance runs, so that only a later probe sees it."""
    scenario.run_pass_racing(
        "listed the zone", {"service": "route53", "operation": LIST}, scenario.customers[name].launch
    )


@given(parsers.parse('the Regions of "{name}" cannot be listed'))
def regions_fail(scenario: ReaperScenario, name: str) -> None:
    """Denies DescribeRegions. A reaper with its own list of Regions never makes that call."""
    scenario.faults.append(Fault("deny", "ec2", "DescribeRegions", account_id=scenario.customers[name].id))


@given(parsers.parse('one Region of "{name}" cannot be read'))
def region_fails(scenario: ReaperScenario, name: str) -> None:
    """Enables a Region, and denies DescribeInstances there."""
    customer = scenario.customers[name]
    customer.aws.client("ec2", FAR_REGION).describe_instances()  # in the sandbox, using a Region enables it
    scenario.faults.append(
        Fault("deny", "ec2", "DescribeInstances", region=FAR_REGION, account_id=customer.id)
    )


@given(parsers.parse('the second page of the instances of "{name}" cannot be read'))
def instance_page_fails(scenario: ReaperScenario, name: str) -> None:
    """Denies the second page. A reaper that does not page gets every instance in its first call."""
    account_id = scenario.customers[name].id
    scenario.faults.append(
        Fault("deny", "ec2", "DescribeInstances", account_id=account_id, containing="NextToken")
    )


@given(parsers.re(r"the second page of the (?P<what>zone|registry) cannot be read"))
def page_fails(scenario: ReaperScenario, what: str) -> None:
    """Denies every listing call after the first."""
    service, operation = ("route53", LIST) if what == "zone" else ("dynamodb", "Scan")
    scenario.faults.append(Fault("deny", service, operation, after=1))


@given("Route 53 refuses every change")
def changes_fail(scenario: ReaperScenario) -> None:
    """Denies every change, as when the sweeper has lost its permission."""
    scenario.faults.append(Fault("deny", "route53", CHANGE))


@given("Route 53 throttles the first change")
def change_throttled(scenario: ReaperScenario) -> None:
    """Throttles one change. A retry succeeds."""
    scenario.faults.append(Fault("throttle", "route53", CHANGE, times=1))


@given(parsers.parse('STS throttles every probe of "{name}"'))
def probe_throttled(scenario: ReaperScenario, name: str) -> None:
    """Throttles AssumeRole, and sets AWS_MAX_ATTEMPTS to 1 so that the SDK's retries take no time."""
    scenario.variables["AWS_MAX_ATTEMPTS"] = "1"
    scenario.faults.append(
        Fault("throttle", "sts", "AssumeRole", containing=scenario.customers[name].role_name)
    )


@when("the trouble ends")
def trouble_ends(scenario: ReaperScenario) -> None:
    """Removes every injected fault."""
    scenario.faults.clear()
