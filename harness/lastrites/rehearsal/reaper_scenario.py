"""Runs one scenario against a reaper, and keeps what the witness saw before and after each pass."""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from lastrites.config.reaper import ReaperConfig
from lastrites.errors import InvalidError
from lastrites.evidence.run import CaseRecord
from lastrites.records import utc_now
from lastrites.rehearsal.reaper_platform import (
    Customer,
    ReaperPlatform,
    RecordSet,
    SharedInfrastructure,
    record_set,
)
from lastrites.subject.reaper import PassResult, ReaperEnvironment, ReaperSubject
from lastrites.target.base import Fault, RecordedCall
from lastrites.witness.dns.registry import RegistryRow, ZoneSnapshot
from lastrites.witness.dns.zone import DnsRecord

PLATFORM = "the platform"  # the owner of records that are no account's


@dataclass(frozen=True)
class ObservedPass:
    """One run of the reaper, with the registry and the zone before and after it."""

    before: ZoneSnapshot
    after: ZoneSnapshot
    calls: list[RecordedCall]  # the subject's own, as the target recorded them
    result: PassResult


class ReaperScenario:
    """The staged customers and the passes of one scenario."""

    def __init__(
        self,
        infrastructure: SharedInfrastructure,
        config: ReaperConfig,
        case: CaseRecord,
        subject: ReaperSubject,
    ) -> None:
        self.infrastructure = infrastructure
        self.controls = infrastructure.controls
        self.case = case
        case.subject = case.subject or "the built-in reaper"
        self.subject = subject
        self.failure_limit = config.failure_limit
        self.dormant_after = timedelta(days=config.dormant_days)
        self.platform = ReaperPlatform(infrastructure, config, case.run)
        self.customers: dict[str, Customer] = {}
        self.faults: list[Fault] = []  # in force only while the subject runs
        self.variables: dict[str, str] = {}
        self.passes: list[ObservedPass] = []
        # Ownership is what was staged, so no reading of names is shared with any reaper.
        self._owned: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self._unpublished: list[RecordSet] = []
        self.add_records(PLATFORM, record_set("www"), record_set("_dmarc", "TXT", '"v=DMARC1; p=reject"'))

    # Staging

    def add(self, name: str, customer: Customer) -> Customer:
        """Gives a customer a name and two DNS records, but no row and no role."""
        self.customers[name] = customer
        self.case.run.keep_secret(customer.external_id)
        self.add_records(name, record_set(f"web.{customer.label}"), record_set(f"db.{customer.label}"))
        self.case.write("stage", detail=f"{name} is account {customer.id}")
        return customer

    def register(self, name: str, customer: Customer, **row: Any) -> None:
        """Adds a customer that has a role for the prober, and a row with these fields."""
        self.add(name, customer).install(self.platform.roles["prober"])
        self.platform.write_row(
            customer.id, role_arn=customer.role_arn, external_id=customer.external_id, **row
        )

    def configure(self, name: str, trusted: str) -> Customer:
        """Adds a busy customer whose role is in the reaper's settings, and trusts this principal."""
        customer = self.infrastructure.busy_customer(self.customers.values())
        customer.external_id = self.platform.shared_external_id
        self.add(name, customer).install(trusted)
        self.platform.configured.append(customer)
        return customer

    def history(
        self, status: str | None, empty_for: timedelta, changed: timedelta | None = None
    ) -> dict[str, Any]:
        """Returns the row's fields for an account that answered the previous pass."""
        now = utc_now()
        return {
            **({"status": status} if status else {}),
            "consecutive_failures": 0,
            "last_seen_at": now - timedelta(minutes=10),
            "last_instance_at": now - empty_for,
            "status_changed_at": now - (changed or empty_for + timedelta(days=90)),
        }

    def add_records(self, owner: str, *records: RecordSet) -> None:
        """Notes who owns these records, and publishes them before the next pass."""
        self._unpublished += records
        self._owned[owner] |= {(record["Name"], record["Type"]) for record in records}

    # Running

    def run_pass(self) -> None:
        self._run_observed("reaper-pass", self.subject.run_pass)

    def run_clean_pass(self) -> int:
        """Runs a pass in which every account answers and one is due to expire, and returns the exit code."""
        week = timedelta(days=7)
        busy, dormant = self.history("active", week), self.history("dormant", self.dormant_after + week, week)
        self.register("quiet bystander", self.infrastructure.busy_customer(()), **busy)
        self.register("quiet decoy", self.infrastructure.customer(), **dormant)
        self.run_pass()
        return self.last.result.exit_code

    def offboard(self, account_id: str) -> None:
        self._run_observed(
            "reaper-offboard", lambda environment: self.subject.offboard(environment, account_id)
        )

    def run_pass_racing(
        self, expected_action: str, call: dict[str, str], interference: Callable[[], object]
    ) -> None:
        """Runs a pass, and calls `interference` after the reaper sends `call` and before it is answered."""

        def race(environment: ReaperEnvironment) -> PassResult:
            with ThreadPoolExecutor(1) as pool:
                with self.controls.holding(**call) as arrived:
                    running = pool.submit(self.subject.run_pass, environment)
                    while not arrived(0.2):
                        if running.done():
                            running.result()
                            raise InvalidError(f"the reaper never {expected_action}")
                    interference()
                return running.result()

        self._run_observed("reaper-pass", race)

    def _run_observed(self, step: str, act: Callable[[ReaperEnvironment], PassResult]) -> None:
        """Runs the reaper between two snapshots. Raises if it never read the registry, or deleted a row."""
        self.platform.publish(self._unpublished)
        self._unpublished = []
        environment = self.platform.environment(self.variables)
        before = self.platform.snapshot()
        self.case.write(step, "intent", basis="observed", artifact=self.case.run.attach("before", before))
        with ExitStack() as stack:
            for fault in self.faults:
                stack.enter_context(self.controls.fault(fault))
            recorded = stack.enter_context(self.controls.recording())
            result = act(environment)
        calls = [
            call for call in recorded if call.access_key_id != self.platform.aws.keys["aws_access_key_id"]
        ]
        after = self.platform.snapshot()
        self.passes.append(ObservedPass(before, after, calls, result))
        detail = f"{len(calls)} calls seen, exit code {result.exit_code}"
        self.case.write(step, basis="observed", artifact=self.case.run.attach("after", after), detail=detail)
        if not any(call.service == "dynamodb" for call in calls):
            raise InvalidError("the reaper never asked for the registry, so it did not really run")
        if lost := before.rows.keys() - after.rows.keys():
            raise InvalidError(f"the reaper deleted the registry's row for {', '.join(sorted(lost))}")

    # What the witness saw

    @property
    def last(self) -> ObservedPass:
        return self.passes[-1]

    def row(self, name: str) -> RegistryRow:
        """Returns a customer's row as it was after the last pass."""
        snapshot = self.last.after if self.passes else self.platform.snapshot()  # K-1 passes may be none
        return snapshot.rows[self.customers[name].id]

    def owner_of(self, record: DnsRecord) -> str:
        """Returns the name of the customer that a record was staged for."""
        key = (record.name, record.type)
        return next((owner for owner, keys in self._owned.items() if key in keys), PLATFORM)

    def lost_and_kept(self) -> tuple[set[str], set[str]]:
        """Returns the owners that lost a record in any pass, and those that still have one.

        An altered record counts as lost.
        """
        ever = {record for each in self.passes for record in each.before.records}
        now = set(self.last.after.records)
        return set(map(self.owner_of, ever - now)), set(map(self.owner_of, now))
