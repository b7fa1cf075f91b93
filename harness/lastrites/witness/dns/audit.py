"""Gathers what `dns-audit` judges. It only ever reads."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from lastrites.config.reaper import ReaperConfig
from lastrites.errors import UnavailableError, UsageError
from lastrites.model.values import clean_account_id
from lastrites.target.aws import AWS_ERRORS, Aws, describe_aws_error, error_code
from lastrites.witness.dns.addresses import AddressSearch, Way
from lastrites.witness.dns.findings import Audit, Place, Survey
from lastrites.witness.dns.registry import read_rows
from lastrites.witness.dns.zone import read_zone


def audit_zone(
    aws: Aws,
    config: ReaperConfig,
    accounts: Collection[str],
    elsewhere: Sequence[Place] = (),
) -> Audit:
    zone_id = config.required("zone_id")
    with _reading("the probe or sweep role"):
        prober, sweeper = (
            aws.assume(arn) if arn else aws for arn in (config.probe_role_arn, config.sweep_role_arn)
        )
    with _reading(f"hosted zone {zone_id}"):
        records = read_zone(sweeper, zone_id)
    apex = next((record.name for record in records if record.type == "SOA"), None)
    if apex is None:
        raise UnavailableError(f"the listing of hosted zone {zone_id} has no SOA record, so it is incomplete")
    domain = config.domain or apex
    if domain != apex and not domain.endswith(f".{apex}"):
        raise UsageError(f"{domain} is not in hosted zone {zone_id}, which is {apex}")
    with _reading("the caller's identity"):
        caller = aws.client("sts").get_caller_identity()["Account"]
    ways = _ways_in(caller, prober, sweeper, config)
    survey = Survey(records, apex, domain, {*accounts, *ways}, config.words, elsewhere)
    expected = defaultdict(set)
    for _, address, owner in survey.addresses:
        expected[owner or caller].add(address)
    search = AddressSearch(aws, {each: ways.get(each, []) for each in survey.known}, config.excluded_regions)
    search.find(expected)
    audit = survey.judge(search.held, search.unread, config.excluded_regions)
    if not audit.records:
        raise UnavailableError(f"hosted zone {zone_id} has no record under {domain}", hint="Check --domain.")
    return audit


def _ways_in(caller: str, prober: Aws, sweeper: Aws, config: ReaperConfig) -> dict[str, list[Way]]:
    ways: dict[str, list[Way]] = {caller: [None]}
    for account_id, arn in config.configured_roles.items():
        ways.setdefault(account_id, []).append((sweeper, arn, config.external_id))
    if config.registry_table:
        with _reading(f"table {config.registry_table} in {prober.region}"):
            rows = list(read_rows(prober, config.registry_table, config.attributes))
        for row, external_id in rows:
            # A row with no proper id makes no account known, so its records are reported.
            with suppress(UsageError):
                account_id = clean_account_id(row.account_id)
                own_role = row.role_arn and f":iam::{account_id}:role/" in row.role_arn
                ways.setdefault(account_id, []).extend(
                    [(prober, str(row.role_arn), external_id)] if own_role else []
                )
    return ways


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except AWS_ERRORS as error:
        if error_code(error) in ("NoSuchHostedZone", "ResourceNotFoundException"):
            raise UsageError(f"there is no {what} for these credentials") from error
        raise UnavailableError(f"{what} could not be read: {describe_aws_error(error)}") from error
