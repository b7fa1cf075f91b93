"""One scenario against a reaper: who is staged, each pass, and what the witness saw around it."""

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
from lastrites.rehearsal.reaper_platform import Customer, Grounds, ReaperPlatform, RecordSet, record_set
from lastrites.subject.reaper import Environment, PassResult, ReaperSubject
from lastrites.target.base import Call, Fault
from lastrites.witness.dns.registry import RegistryRow, ZoneSnapshot
from lastrites.witness.dns.zone import DnsRecord

PLATFORM = "the platform"  # the owner of records that are no account's


@dataclass(frozen=True)
class Pass:
    before: ZoneSnapshot
    after: ZoneSnapshot
    calls: list[Call]  # the subject's own, as the target recorded them
    result: PassResult


class Trial:
    def __init__(
        self, grounds: Grounds, config: ReaperConfig, case: CaseRecord, subject: ReaperSubject
    ) -> None:
        self.grounds = grounds
        self.controls = grounds.controls
        self.case = case
        case.subject = case.subject or "the built-in reaper"
        self.subject = subject
        self.failure_limit = config.failure_limit
        self.dormant_after = timedelta(days=config.dormant_days)
        self.platform = ReaperPlatform(grounds, config, case.run)
        self.customers: dict[str, Customer] = {}
        self.faults: list[Fault] = []  # in force only while the subject runs
        self.variables: dict[str, str] = {}
        self.passes: list[Pass] = []
        # Ownership is what was staged, so no reading of names is shared with any reaper.
        self._owned: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self._unpublished: list[RecordSet] = []
        self.give(PLATFORM, record_set("www"), record_set("_dmarc", "TXT", '"v=DMARC1; p=reject"'))

    # Staging

    def add(self, name: str, customer: Customer) -> Customer:
        self.customers[name] = customer
        self.case.run.keep_secret(customer.external_id)
        self.give(name, record_set(f"web.{customer.label}"), record_set(f"db.{customer.label}"))
        self.case.write("stage", detail=f"{name} is account {customer.id}")
        return customer

    def register(self, name: str, customer: Customer, **row: Any) -> None:
        self.add(name, customer).install(self.platform.roles["prober"])
        self.platform.write_row(
            customer.id, role_arn=customer.role_arn, external_id=customer.external_id, **row
        )

    def configure(self, name: str, trusted: str) -> Customer:
        customer = self.grounds.busy_customer(self.customers.values())
        customer.external_id = self.platform.shared_external_id
        self.add(name, customer).install(trusted)
        self.platform.configured.append(customer)
        return customer

    def history(
        self, status: str | None, empty_for: timedelta, changed: timedelta | None = None
    ) -> dict[str, Any]:
        """The row of an account that answered the previous pass."""
        now = utc_now()
        return {
            **({"status": status} if status else {}),
            "consecutive_failures": 0,
            "last_seen_at": now - timedelta(minutes=10),
            "last_instance_at": now - empty_for,
            "status_changed_at": now - (changed or empty_for + timedelta(days=90)),
        }

    def give(self, owner: str, *records: RecordSet) -> None:
        self._unpublished += records
        self._owned[owner] |= {(record["Name"], record["Type"]) for record in records}

    # Running

    def run_pass(self) -> None:
        self._witness("reaper-pass", self.subject.run_pass)

    def run_quiet_pass(self) -> int:
        """Every account answers, and one is due to expire. Returns the exit code."""
        week = timedelta(days=7)
        busy, dormant = self.history("active", week), self.history("dormant", self.dormant_after + week, week)
        self.register("quiet bystander", self.grounds.busy_customer(()), **busy)
        self.register("quiet decoy", self.grounds.customer(), **dormant)
        self.run_pass()
        return self.last.result.exit_code

    def offboard(self, account_id: str) -> None:
        self._witness("reaper-offboard", lambda environment: self.subject.offboard(environment, account_id))

    def run_pass_racing(self, deed: str, call: dict[str, str], interference: Callable[[], object]) -> None:
        """Acts after the subject has sent that call, and before the target answers it."""

        def race(environment: Environment) -> PassResult:
            with ThreadPoolExecutor(1) as pool:
                with self.controls.holding(**call) as arrived:
                    running = pool.submit(self.subject.run_pass, environment)
                    while not arrived(0.2):
                        if running.done():
                            running.result()
                            raise InvalidError(f"the reaper never {deed}")
                    interference()
                return running.result()

        self._witness("reaper-pass", race)

    def _witness(self, step: str, act: Callable[[Environment], PassResult]) -> None:
        self.platform.publish(self._unpublished)
        self._unpublished = []
        environment = self.platform.environment(self.variables)
        before = self.platform.look()
        self.case.write(step, "intent", basis="observed", artifact=self.case.run.attach("before", before))
        with ExitStack() as stack:
            for fault in self.faults:
                stack.enter_context(self.controls.fault(fault))
            recorded = stack.enter_context(self.controls.recording())
            result = act(environment)
        calls = [
            call for call in recorded if call.access_key_id != self.platform.aws.keys["aws_access_key_id"]
        ]
        after = self.platform.look()
        self.passes.append(Pass(before, after, calls, result))
        detail = f"{len(calls)} calls seen, exit code {result.exit_code}"
        self.case.write(step, basis="observed", artifact=self.case.run.attach("after", after), detail=detail)
        if not any(call.service == "dynamodb" for call in calls):
            raise InvalidError("the reaper never asked for the registry, so it did not really run")
        if lost := before.rows.keys() - after.rows.keys():
            raise InvalidError(f"the reaper deleted the registry's row for {', '.join(sorted(lost))}")

    # What the witness saw

    @property
    def last(self) -> Pass:
        return self.passes[-1]

    def row(self, name: str) -> RegistryRow:
        estate = self.last.after if self.passes else self.platform.look()  # K-1 passes may be none
        return estate.rows[self.customers[name].id]

    def owner_of(self, record: DnsRecord) -> str:
        key = (record.name, record.type)
        return next((owner for owner, keys in self._owned.items() if key in keys), PLATFORM)

    def lost_and_kept(self) -> tuple[set[str], set[str]]:
        """Who has lost a record in any pass, and who still has one. An altered record counts as lost."""
        ever = {record for each in self.passes for record in each.before.records}
        now = set(self.last.after.records)
        return set(map(self.owner_of, ever - now)), set(map(self.owner_of, now))
