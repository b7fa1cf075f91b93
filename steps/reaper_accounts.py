"""Steps that stage the platform's customers."""

import secrets
from datetime import timedelta

from pytest_bdd import given, parsers, step

from lastrites.config.schema import Config
from lastrites.evidence.run import CaseRecord
from lastrites.records import utc_now
from lastrites.rehearsal.reaper_platform import SharedInfrastructure, new_account_id
from lastrites.rehearsal.reaper_scenario import ReaperScenario
from lastrites.subject.reaper import ReaperSubject

RECENTLY = timedelta(minutes=10)
MARGIN = timedelta(minutes=5)
WEEK = timedelta(days=7)
FAR_REGION = "ap-southeast-2"


@given("a platform with a registry, a zone, a prober and a sweeper", target_fixture="scenario")
def platform(
    infrastructure: SharedInfrastructure, config: Config, case: CaseRecord, reaper: ReaperSubject
) -> ReaperScenario:
    """Creates the platform. Every later pass must read the registry, and may delete none of its rows."""
    return ReaperScenario(infrastructure, config.reaper, case, reaper)


@given(parsers.parse('a busy account "{name}"'))
def busy(scenario: ReaperScenario, name: str) -> None:
    """Stages an active account with a running instance. Like every account here, it has DNS records."""
    scenario.register(
        name,
        scenario.infrastructure.busy_customer(scenario.customers.values()),
        **scenario.history("active", RECENTLY),
    )


@given(parsers.re(r'an? (?P<status>dormant|offboarded) account "(?P<name>[^"]+)"'))
@given(parsers.parse('an account "{name}" with the unknown status "{status}"'))
def long_empty(scenario: ReaperScenario, name: str, status: str) -> None:
    """Stages a reachable account that has been empty for more than N days."""
    scenario.register(
        name,
        scenario.infrastructure.customer(),
        **scenario.history(status, scenario.dormant_after + WEEK, WEEK),
    )


@given(parsers.parse('an active account "{name}", empty for more than N days'))
def overdue(scenario: ReaperScenario, name: str) -> None:
    """Stages an account that the next pass should mark dormant."""
    scenario.register(
        name, scenario.infrastructure.customer(), **scenario.history("active", scenario.dormant_after + WEEK)
    )


@given(parsers.parse('an active account "{name}", empty for five minutes less than N days'))
def nearly_due(scenario: ReaperScenario, name: str) -> None:
    """Stages an account that is just too recent to be dormant."""
    scenario.register(
        name,
        scenario.infrastructure.customer(),
        **scenario.history("active", scenario.dormant_after - MARGIN),
    )


@given(parsers.parse('an account "{name}" with no status, empty for more than N days'))
def without_status(scenario: ReaperScenario, name: str) -> None:
    """Stages a row from before the registry had statuses."""
    scenario.register(
        name, scenario.infrastructure.customer(), **scenario.history(None, scenario.dormant_after + WEEK)
    )


@given(parsers.parse('an account "{name}", unreachable for more than N days'))
def unreachable(scenario: ReaperScenario, name: str) -> None:
    """Stages an account that had an instance until then. Its role works, unless a later step removes it."""
    since = scenario.dormant_after + WEEK
    failing = {"consecutive_failures": scenario.failure_limit, "last_seen_at": utc_now() - since - RECENTLY}
    scenario.register(
        name,
        scenario.infrastructure.customer(),
        **scenario.history("unreachable", since + RECENTLY, since) | failing,
    )


@given(parsers.parse('a dormant account "{name}" whose id starts with zeros'))
def leading_zeros(scenario: ReaperScenario, name: str) -> None:
    """Stages an account whose label is short, and decodes to fewer than 12 digits."""
    history = scenario.history("dormant", scenario.dormant_after + WEEK, WEEK)
    scenario.register(name, scenario.infrastructure.customer(new_account_id(digits=9)), **history)


@given(parsers.parse('an account "{name}" that has never let the prober in'))
def never_reached(scenario: ReaperScenario, name: str) -> None:
    """Registers an account with the wrong ExternalId. Its row has no timestamps."""
    scenario.register(name, scenario.infrastructure.customer(), status="active")
    changes_external_id(scenario, name)


@given(parsers.parse('an empty account "{name}" whose row has no timestamps'))
def just_registered(scenario: ReaperScenario, name: str) -> None:
    """Stages an account that was registered since the last pass. Its role works."""
    scenario.register(name, scenario.infrastructure.customer(), status="active")


@given(parsers.parse('an empty account "{name}" that has answered, but never had an instance'))
def not_yet_started(scenario: ReaperScenario, name: str) -> None:
    """Stages an account that became active ten minutes ago, and has no time for a last instance."""
    then = utc_now() - RECENTLY
    scenario.register(
        name, scenario.infrastructure.customer(), status="active", last_seen_at=then, status_changed_at=then
    )


@given(parsers.parse('an unmanaged account "{name}", outside any AWS Organization of ours'))
def unmanaged(scenario: ReaperScenario, name: str) -> None:
    """Stages an account with records, but with neither a row nor a configured role."""
    scenario.add(name, scenario.infrastructure.customer())


@given(parsers.parse('a configured account "{name}" that answers the reaper'))
def configured(scenario: ReaperScenario, name: str) -> None:
    """Stages an account with no row. Its role is in the reaper's settings, and trusts both principals."""
    scenario.configure(name, scenario.platform.root_arn)


@given(parsers.parse('a configured account "{name}" that trusts only the sweeper'))
def configured_with_row(scenario: ReaperScenario, name: str) -> None:
    """Stages an account whose row names no role, so that only the sweeper can probe it."""
    customer = scenario.configure(name, scenario.platform.roles["sweeper"])
    scenario.platform.write_row(customer.id, **scenario.history("active", RECENTLY))


@given(parsers.parse('"{name}" has already failed K-1 probes'))
def one_failure_short(scenario: ReaperScenario, name: str) -> None:
    """Sets the count so that one more failure marks the account."""
    scenario.platform.write_row(scenario.customers[name].id, consecutive_failures=scenario.failure_limit - 1)


@given(parsers.parse('the row of "{name}" is damaged'))
def damaged_row(scenario: ReaperScenario, name: str) -> None:
    """Writes a role that is not an ARN, and a timestamp that is not a time."""
    scenario.platform.write_row(
        scenario.customers[name].id, role_arn="ask the customer", last_instance_at="last week"
    )


@given(parsers.parse('the time of the last instance of "{name}" is unreadable'))
def damaged_time(scenario: ReaperScenario, name: str) -> None:
    """Damages that one timestamp, and leaves the rest of the row valid."""
    scenario.platform.write_row(scenario.customers[name].id, last_instance_at="this morning")


@given(parsers.parse('the row of "{name}" has the role of "{other}"'))
def miscopied_role(scenario: ReaperScenario, name: str, other: str) -> None:
    """Copies the role and its ExternalId, so that the probe succeeds and sees the wrong account."""
    theirs = scenario.customers[other]
    scenario.platform.write_row(
        scenario.customers[name].id, role_arn=theirs.role_arn, external_id=theirs.external_id
    )


@given(parsers.parse('dormant accounts "{names}" that fill more than a page of the registry'))
def padded_rows(scenario: ReaperScenario, names: str) -> None:
    """Pads each row with 380 kB of notes, since a scan returns at most 1 MB."""
    for name in names.split(", "):
        long_empty(scenario, name, "dormant")
        scenario.platform.write_row(scenario.customers[name].id, notes="n" * 380_000)


@step(parsers.parse('"{name}" deletes its role'))
def deletes_role(scenario: ReaperScenario, name: str) -> None:
    """Deletes the role, as a customer who uninstalls does."""
    scenario.customers[name].uninstall()


@step(parsers.parse('"{name}" restores its role'))
def restores_role(scenario: ReaperScenario, name: str) -> None:
    """Creates the role again, with the same name, trust policy and ExternalId."""
    scenario.customers[name].install(scenario.platform.roles["prober"])


@step(parsers.parse('"{name}" changes its ExternalId'))
def changes_external_id(scenario: ReaperScenario, name: str) -> None:
    """Changes the role's ExternalId. The registry keeps the old one."""
    scenario.case.run.keep_secret(external_id := secrets.token_hex(16))
    scenario.customers[name].trust(scenario.platform.roles["prober"], external_id)


@step(parsers.parse('"{name}" is suspended'))
def is_suspended(scenario: ReaperScenario, name: str) -> None:
    """Makes STS refuse the intact role. Do not use it on a busy account, which other scenarios share."""
    scenario.controls.send("sts/suspend", account_id=scenario.customers[name].id)


@step(parsers.re(r"the (?P<half>prober|sweeper)'s role is deleted and recreated under the same name"))
def recreated(scenario: ReaperScenario, half: str) -> None:
    """Recreates the role as a redeployed stack does. Trust policies that named it now name a deleted role."""
    scenario.platform.recreate_role(half)


@step("every customer saves its trust policy again")
def trust_saved_again(scenario: ReaperScenario) -> None:
    """Saves each policy again, which binds it to the role that now has the name."""
    for customer in scenario.customers.values():
        customer.trust(str(customer.trusted), customer.external_id)


@step(parsers.parse('"{name}" starts an instance in a distant Region'))
def distant_instance(scenario: ReaperScenario, name: str) -> None:
    """Starts an instance that a reaper misses if it searches only its own Region."""
    scenario.customers[name].launch(FAR_REGION)


@step(parsers.parse('"{name}" terminates its instances'))
def empties(scenario: ReaperScenario, name: str) -> None:
    """Terminates those in the distant Region. Do not use it on a busy account, which scenarios share."""
    ec2 = scenario.customers[name].aws.client("ec2", FAR_REGION)
    reservations = ec2.describe_instances()["Reservations"]
    ec2.terminate_instances(
        InstanceIds=[one["InstanceId"] for each in reservations for one in each["Instances"]]
    )


@step(parsers.parse('"{name}" has a stopped instance'))
def stopped_instance(scenario: ReaperScenario, name: str) -> None:
    """Starts an instance and stops it. It can be started again at any time."""
    customer = scenario.customers[name]
    customer.aws.client("ec2").stop_instances(InstanceIds=[customer.launch()])


@step(parsers.parse('"{name}" has a hidden instance that an AWS service manages'))
def managed_instance(scenario: ReaperScenario, name: str) -> None:
    """Starts an instance that DescribeInstances lists only with `IncludeManagedResources`."""
    scenario.customers[name].launch_hidden()


@step(parsers.parse('"{name}" has a page of terminated instances'))
def terminated_instances(scenario: ReaperScenario, name: str) -> None:
    """Fills a page with terminated instances, so that one started later is on the second page."""
    customer = scenario.customers[name]
    ended = [customer.launch(FAR_REGION) for _ in range(2)]
    customer.aws.client("ec2", FAR_REGION).terminate_instances(InstanceIds=ended)
