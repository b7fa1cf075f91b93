"""One pass, in two halves with a principal each.

1. The probe half reads the whole registry, probes each account, and updates the rows.
2. The sweep half lists the zone once, reports what nobody manages, and deletes what has expired.

Emptiness is proved again after the listing. Only listed records are deleted, so an instance that starts at
any moment keeps its name: either the proof sees it, or its record is newer than the listing.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import TypeVar

from lastrites.config.reaper import ReaperConfig
from lastrites.errors import UnavailableError, UsageError
from lastrites.reaper import lifecycle
from lastrites.reaper.lifecycle import DORMANT, INFERRED, OFFBOARDED, STATUSES, UNREACHABLE, Sighting, State
from lastrites.reaper.names import RecordSet, account_of, label_under, target_of
from lastrites.reaper.probe import Principal, Probe, Prober, Route
from lastrites.reaper.registry import Account, Registry
from lastrites.reaper.summary import Change, Expiry, PassSummary
from lastrites.reaper.zone import Listing, Zone
from lastrites.records import utc_now
from lastrites.target.aws import AWS_ERRORS, Aws, describe_aws_error, error_code
from lastrites.target.fleet import WORKERS, Fleet
from lastrites.text import pluralise

T = TypeVar("T")
R = TypeVar("R")


class Reaper:
    """Makes one pass, or one offboard. Each decision is a method of its own."""

    registry_class = Registry
    prober_class = Prober
    zone_class = Zone

    def __init__(self, aws: Aws, config: ReaperConfig, *, apply: bool, fleet: Fleet | None = None) -> None:
        self.table = config.required("registry_table")
        config.required("zone_id")
        self.config = config
        self.apply = apply
        self.policy = lifecycle.Policy(config.failure_limit, timedelta(days=config.dormant_days))
        self.principals: dict[Principal, Aws] = {
            "probe": _as_role(aws, config.probe_role_arn),
            "sweep": _as_role(aws, config.sweep_role_arn),
        }
        self.configured = config.configured_roles
        self.registry = self.registry_class(self.principals["probe"], self.table, config.attributes)
        self.prober = self.prober_class(fleet or Fleet(aws), config)
        self.zone = self.zone_class(self.principals["sweep"], config)
        self.summary = PassSummary(applied=apply)

    def run(self) -> PassSummary:
        accounts = self.read_registry()
        self.summary.accounts = len(accounts.keys() | self.configured.keys())
        if not self.summary.accounts:
            raise UnavailableError(f"the registry {self.table} is empty, and no role is configured")
        with ThreadPoolExecutor(1) as lister:
            pending = lister.submit(self.list_zone)
            routes = self.routes(accounts)
            probes = dict(zip(routes, _each(lambda route: self.probe(route, accounts), routes), strict=True))
            listing = pending.result()
        sightings = self.update_registry(accounts, probes)
        if listing:
            self.sweep(listing, accounts, sightings)
        return self.summary

    def offboard(self, account_id: str) -> PassSummary:
        listing = self.list_zone()  # first, since a pass may well touch the row during a long listing
        account = self.read_registry().get(account_id)
        if account is None:
            raise UsageError(f"account {account_id} is not in the registry", hint="Nothing was changed.")
        if account.defect or account.state.status not in STATUSES:
            reason = account.defect or f"its status is {account.state.status!r}"
            raise UsageError(f"account {account_id} was left alone: {reason}", hint="Mend its row first.")
        self.summary.accounts = 1
        state = account.state.becoming(OFFBOARDED, self.now())
        if not self.record(account, state):
            cause = "; ".join(note.detail for note in self.summary.problems) or "its row changed meanwhile"
            raise UnavailableError(
                f"account {account_id} was not marked: {cause}", hint="Nothing was deleted."
            )
        if listing:
            self.expire(listing, [account_id])
            self.report_pointers(listing, {account_id})
            if account_id not in listing.by_account:
                self.report_misplaced(listing, account_id)
        return self.summary

    def now(self) -> datetime:
        return utc_now().replace(microsecond=0)

    # The probe half

    def read_registry(self) -> dict[str, Account]:
        try:
            rows = self.registry.scan()
        except AWS_ERRORS as error:
            if error_code(error) == "ResourceNotFoundException":
                region = self.principals["probe"].region
                raise UsageError(f"there is no table {self.table} in {region}") from error
            raise UnavailableError(f"the registry could not be read: {describe_aws_error(error)}") from error
        copies = Counter(row.id for row in rows)
        return {row.id: replace(row, defect="it has two rows") if copies[row.id] > 1 else row for row in rows}

    def route_to(self, account: Account) -> Route | None:
        """The way in that decides an account's lifecycle."""
        if account.role_arn:
            return Route(account.id, "probe", account.role_arn, account.external_id)
        return self.configured_route(account.id) if account.id in self.configured else None

    def configured_route(self, account_id: str) -> Route:
        return Route(account_id, "sweep", self.configured[account_id], self.config.external_id)

    def follows(self, account: Account) -> bool:
        return not account.defect and account.state.status in INFERRED

    def routes(self, accounts: dict[str, Account]) -> list[Route]:
        followed = [self.route_to(account) for account in accounts.values() if self.follows(account)]
        configured = [
            self.configured_route(account_id)
            for account_id in self.configured
            if account_id not in accounts or self.follows(accounts[account_id])
        ]
        return list(dict.fromkeys(filter(None, followed + configured)))

    def decides(self, route: Route, accounts: dict[str, Account]) -> bool:
        return route.account_id in accounts and self.route_to(accounts[route.account_id]) == route

    def probe(self, route: Route, accounts: dict[str, Account]) -> Probe:
        principal = self.principals[route.principal]
        return self.prober.probe(principal, route, look_inside=self.decides(route, accounts))

    def believed(self, probes: dict[Route, Probe]) -> set[Principal]:
        """Each principal is judged by its own probes: another's success says nothing about its trust."""
        return {
            principal
            for principal in self.principals
            if lifecycle.informative(
                p.sighting for route, p in probes.items() if route.principal == principal
            )
        }

    def decide(self, state: State, sighting: Sighting) -> State:
        return lifecycle.advance(state, sighting, self.policy, self.now())

    def update_registry(
        self, accounts: dict[str, Account], probes: dict[Route, Probe]
    ) -> dict[str, Sighting]:
        """Brings `accounts` up to date too, and returns the sightings that counted."""
        believed = self.believed(probes)
        sightings = {
            route.account_id: probe.sighting
            for route, probe in probes.items()
            if route.principal in believed and self.decides(route, accounts)
        }

        def update(account_id: str) -> None:
            state = self.decide(accounts[account_id].state, sightings[account_id])
            if self.record(accounts[account_id], state):
                accounts[account_id] = replace(accounts[account_id], state=state)

        _each(update, sightings)
        self.report_rows(accounts.values())
        self.report_probes(accounts, probes, believed)
        return sightings

    def record(self, account: Account, state: State) -> bool:
        try:
            if self.apply and state != account.state and not self.registry.save(account, state):
                return False  # Whoever changed the row knew better, and the next pass starts from theirs.
        except AWS_ERRORS as error:
            self.summary.fail("not-saved", account.id, f"UpdateItem: {describe_aws_error(error)}")
            return False
        if state.status != account.state.status:
            self.summary.changes.append(Change(account.id, account.state.status, state.status))
        return True

    def report_rows(self, accounts: Iterable[Account]) -> None:
        for account in accounts:
            if account.defect:
                self.summary.find("bad-row", account.id, account.defect)
            elif account.state.status not in STATUSES:
                self.summary.find("unknown-status", account.id, f"its status is {account.state.status!r}")
            elif self.follows(account) and not self.route_to(account):
                self.summary.find("bad-row", account.id, "it has no role")

    def report_probes(
        self, accounts: dict[str, Account], probes: dict[Route, Probe], believed: set[Principal]
    ) -> None:
        doubted: Counter[Principal] = Counter()
        for route, probe in probes.items():
            account = accounts.get(route.account_id)
            denied = probe.sighting is Sighting.DENIED
            if denied and account and account.state.status == UNREACHABLE:
                continue
            doubted[route.principal] += route.principal not in believed
            if denied and account and not account.state.ever_reached:
                self.summary.find("never-reached", account.id, f"{route.role_arn} has never let us in")
            elif probe.errors:
                self.summary.fail("probe-failed", route.account_id, "; ".join(probe.errors))
        for principal, count in (+doubted).items():
            detail = (
                f"REFUSING to act on {pluralise(count, 'failed probe')}: "
                f"no account answered the {principal} role. "
                "If it was recreated, every trust policy that names it must be saved again"
            )
            self.summary.fail("all-probes-failed", None, detail)

    # The sweep half

    def list_zone(self) -> Listing | None:
        try:
            return self.zone.listing()
        except UnavailableError as error:
            self.summary.fail("zone-unread", None, str(error))
            return None

    def sweep(self, listing: Listing, accounts: dict[str, Account], sightings: dict[str, Sighting]) -> None:
        for account_id in sorted(listing.by_account.keys() - accounts.keys() - self.configured.keys()):
            self.report_unmanaged(listing, account_id)
        if Sighting.OCCUPIED in sightings.values() and listing.is_bare:
            detail = f"accounts have instances, but {listing.domain} has no record: check the domain"
            self.summary.find("wrong-domain", None, detail)
        eligible = [each for each in accounts.values() if self.eligible(each, sightings.get(each.id))]
        candidates = [account for account in eligible if account.id in listing.by_account]
        confirmed = _each(self.still_eligible, candidates)
        held = {account.id for account, sure in zip(candidates, confirmed, strict=True) if not sure}
        self.expire(listing, [account.id for account in candidates if account.id not in held])
        self.report_pointers(listing, {account.id for account in eligible} - held)

    def eligible(self, account: Account, sighting: Sighting | None) -> bool:
        return not account.defect and lifecycle.may_expire(account.state.status, sighting)

    def still_eligible(self, account: Account) -> bool:
        route, proof = self.route_to(account), None
        if account.state.status == DORMANT and route:
            probe = self.prober.probe(self.principals[route.principal], route)
            proof = probe.sighting
            if probe.errors:
                self.summary.fail("not-proved", account.id, "; ".join(probe.errors))
        try:
            current = self.sweep_registry.reread(account) if self.apply else account
        except AWS_ERRORS as error:
            self.summary.fail("not-proved", account.id, f"GetItem: {describe_aws_error(error)}")
            return False
        return current is not None and self.eligible(current, proof)

    @cached_property
    def sweep_registry(self) -> Registry:
        return self.registry_class(self.principals["sweep"], self.table, self.config.attributes)

    def expire(self, listing: Listing, account_ids: list[str]) -> None:
        records = [record for account_id in account_ids for record in listing.by_account.get(account_id, ())]
        results: Iterable[tuple[list[RecordSet], str | None]] = (
            self.zone.delete(listing.domain, records) if self.apply else [(records, None)]
        )
        for batch, code in results:
            if code is None:
                self.summary.expired += map(Expiry.of, batch)
                continue
            owners = Counter(self.zone.owner_of(listing.domain, record["Name"]) for record in batch)
            for owner, count in owners.items():
                self.summary.fail("not-deleted", owner, f"{pluralise(count, 'record')} not deleted: {code}")

    def report_unmanaged(self, listing: Listing, account_id: str) -> None:
        records = listing.by_account[account_id]
        subdomain = f"{label_under(listing.domain, records[0]['Name'])}.{listing.domain}"
        self.summary.find("unmanaged", account_id, f"{pluralise(len(records), 'record')} under {subdomain}")

    def report_misplaced(self, listing: Listing, account_id: str) -> None:
        names = (record["Name"] for record in listing.records)
        if found := next((name for name in names if account_id in map(account_of, name.split("."))), None):
            detail = f"{found} was kept, since its label is not just below {listing.domain}: check the domain"
            self.summary.find("wrong-domain", account_id, detail)

    def report_pointers(self, listing: Listing, expired: set[str]) -> None:
        """A name outside an account's subdomain is not that account's to lose, wherever it points."""
        for record in listing.records:
            target = target_of(record)
            owner = self.zone.owner_of(listing.domain, target) if target else None
            if owner in expired and self.zone.owner_of(listing.domain, record["Name"]) not in expired:
                self.summary.find("points-at-expired", owner, f"{record['Name']} points at {target}")


def _as_role(aws: Aws, role_arn: str | None) -> Aws:
    try:
        return aws.assume(role_arn) if role_arn else aws
    except AWS_ERRORS as error:
        raise UnavailableError(f"{role_arn} could not be assumed: {describe_aws_error(error)}") from error


def _each(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(WORKERS) as pool:
        return list(pool.map(work, items))
