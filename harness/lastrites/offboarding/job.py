"""One tenant's offboarding on the lead's machine: the saga's state, the run, and what they act through.

Nothing is opened until it is needed, so a command with nothing to add leaves no new bundle.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar, Unpack

import filelock

from lastrites.approval.signatory import Signatory
from lastrites.approval.signers import load_runner, load_signatory
from lastrites.approval.trust_file import load_trust
from lastrites.cli.terminal import echo
from lastrites.config.offboarding import TenantConfig
from lastrites.config.workspace import TeardownTag
from lastrites.controller.dependencies import Action, SagaDependencies
from lastrites.controller.handler import SagaController
from lastrites.controller.store import Store
from lastrites.controller.tagged import TaggedDestroyer
from lastrites.controller.tofu import TofuDestroyer
from lastrites.errors import InvalidError, UnavailableError, UsageError
from lastrites.evidence.chain import Chain
from lastrites.evidence.database import Mirror
from lastrites.evidence.folder import parse
from lastrites.evidence.layout import LEDGER
from lastrites.evidence.run import CaseRecord, Run
from lastrites.evidence.verify import verify_bundle
from lastrites.evidence.worm import Worm
from lastrites.model.rows import Result, Row, RowFields
from lastrites.model.steps import COMMERCIAL, steps_of
from lastrites.model.trust import Trust
from lastrites.offboarding import bundle_chain as lineage
from lastrites.offboarding.recording.scribe import Scribe
from lastrites.offboarding.resolved_config import ResolvedTenant, folder_of
from lastrites.offboarding.shared_store import SharedStore
from lastrites.offboarding.steps.programs import Commands, environment_for_programs
from lastrites.offboarding.stops import Invocation
from lastrites.records import Record
from lastrites.runbook.ledger_view import LedgerView
from lastrites.runbook.shred_verifier import ShredVerifier, probe_set_path
from lastrites.target import caller
from lastrites.target.aws import AWS_ERRORS, Aws
from lastrites.target.base import VaultAccess
from lastrites.witness.keys import caller_and_time
from lastrites.witness.shred import PollPolicy, Witness

FIRST_RUN = "first-run"
SAGA = "saga.sqlite"

R = TypeVar("R", bound=Record)


def connect(tenant: TenantConfig, profile: str | None) -> Aws:
    return caller.connect(profile, tenant.region)


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / "lock", mode=0o600).acquire(blocking=False)
    except filelock.Timeout as error:
        hint = "Wait for it to end, or stop it: nothing is lost by that."
        raise UnavailableError("another command is at work on this offboarding", hint=hint) from error
    with held:
        yield


def destroyer_for(
    aws: Aws, tenant: TenantConfig, folder: Path, profile: str | None
) -> TofuDestroyer | TaggedDestroyer | None:
    if tenant.workspace:
        return TofuDestroyer(tenant.workspace, folder, environment_for_programs(profile))
    if tenant.destroy_by_tag:
        return TaggedDestroyer(aws, [tenant.region], tenant.teardown_tag or TeardownTag())
    return None


class Job:
    def __init__(self, called: Invocation, aws: Aws, pinned: ResolvedTenant) -> None:
        self.called = called
        self.aws = aws
        self.pinned = pinned
        self.tenant = pinned.tenant
        self.config = pinned.file.tenant
        self.evidence = pinned.file.evidence
        self.folder = folder_of(self.config, called.out)
        self.steps = steps_of(self.tenant, COMMERCIAL)
        self.case_name = f"Offboarding of {self.tenant.name}"
        self.exchange = SharedStore(aws, self.config)
        self.worm = Worm(self.evidence)
        self.commands = Commands(
            self.config,
            called.path.absolute().parent,
            self.folder / "commands.log",
            environment_for_programs(called.profile),
        )
        self.vault: VaultAccess | None = None
        self.mirror: Mirror | None = None
        self.has_judged = False  # whether the verdict is this command's own
        # The scribe and the saga read these at each step, so a step can set its own just before.
        self.checks: dict[str, Callable[[], bool]] = {}
        self.actions: dict[str, Action | None] = dict.fromkeys(COMMERCIAL)
        self._case: CaseRecord | None = None

    @property
    def title(self) -> str:
        mark = "" if self.pinned.real else " (rehearsal: this is not AWS's own endpoint)"
        return f"{self.case_name} in {self.tenant.account_id}{mark}"

    @property
    def line(self) -> list[Path]:
        first = lineage.follow(self.folder / FIRST_RUN)
        return lineage.line_from(first) if first else []

    @property
    def story(self) -> LedgerView:
        return LedgerView(self._case.rows if self._case else self._rows_on_disk)

    @cached_property
    def _rows_on_disk(self) -> list[Row]:
        if not (line := self.line):
            return []
        with (line[-1] / LEDGER).open("rb") as file:
            return [row for rows in Chain().read(file, may_be_torn=True) for row in rows if row.case]

    def load(self, row: Row, shape: type[R]) -> R:
        return parse((self.line[-1] / str(row.artifact)).read_bytes(), shape, str(row.artifact))

    def saga_has_done(self) -> Mapping[str, str | None]:
        with closing(Store(self.folder / SAGA)) as store:
            return store.steps_done(self.tenant.name)

    def steps_left(self) -> list[str]:
        """A crash can fall between the saga's note of a step and the ledger's, so it takes both."""
        story, done = self.story, self.saga_has_done()
        return [step for step in self.steps if not (step in done and story.done(step))]

    def now(self) -> datetime:
        """AWS's clock: a laptop's must not be able to bring a purge forward."""
        return caller_and_time(self.aws)[1]

    @cached_property
    def trust(self) -> Trust:
        return load_trust(Path(str(self.evidence.trust)))

    @cached_property
    def runner(self) -> Signatory:
        return load_runner(self.trust, self.evidence)

    @cached_property
    def lead(self) -> Signatory:
        if self.called.key is None:
            raise UsageError("the lead has something to sign", hint="Run it again with --key YOUR_KEY.")
        return load_signatory(self.trust, None, "lead", key=self.called.key)

    @property
    def case(self) -> CaseRecord:
        if self._case is None:
            run = self._open_run()
            with suppress(UsageError):  # whoever needs the database has asked for its address already
                self.mirror = Mirror.configured(run, self.evidence)
            self._case = CaseRecord(run, self.case_name)
        with suppress(*AWS_ERRORS, RuntimeError):  # ones that cannot be renewed must not stop the record
            self._case.run.keep_credentials(self.aws, self.vault)
        return self._case

    def _open_run(self) -> Run:
        if not (line := self.line):
            return lineage.start_run(self.folder / FIRST_RUN, self.called.out)
        if lineage.is_sealed(line[-1]):
            return lineage.continue_line(verify_bundle(line[-1], self.trust), self.called.out)
        return Run.resume(line[-1])

    def write(self, step: str, result: Result = "done", **fields: Unpack[RowFields]) -> Row:
        fields["tenant"] = self.tenant.name
        return self.case.write(step, result, **fields)

    def proof(self, *, patient: bool = True) -> ShredVerifier:
        """Patience is for probes that should stop reading. Those that should read need none."""
        probing, run = self.config.probing, self.case.run
        patience = PollPolicy(probing.deadline_seconds if patient else 0, probing.interval_seconds)
        kit, kept = probe_set_path(run, self.tenant.name), self.pinned.kept_buckets
        return ShredVerifier(
            self.case, Witness(self.aws, self.vault, self.tenant, run.blind, kit, patience, kept)
        )

    @cached_property
    def scribe(self) -> Scribe:
        dependencies = SagaDependencies(
            self.aws,
            Store(self.folder / SAGA),
            self.actions,
            destroyer_for(self.aws, self.config, self.folder, self.called.profile),
            lambda tenant: self.proof().rescan(tenant),
            {step: partial(self._undo, step) for step in COMMERCIAL if self.config.step(step).undo},
            self.now,
        )
        scribe = Scribe(self.case, self.tenant, SagaController(dependencies), self.checks)
        scribe.enrol(self.trust, self.config.store.location)
        return scribe

    def _undo(self, step: str, _: str) -> None:
        self.commands.perform(step, "undo")
        done = self.story.last(step)
        if done and done.basis == "observed" and self.config.step(step).check and self.commands.holds(step):
            raise InvalidError(f"the `undo` command of {step} ran, but its check says that it still holds")

    def require_done(self, row: Row) -> None:
        if row.result == "done":
            echo(f"done      {row.step}{f' ({row.basis})' if row.step in self.steps else ''}")
            return
        reply = self.scribe.last_reply
        why = row.detail if row.reason == "not-observed" else reply and reply.message
        met_an_error = row.result == "failed" and row.reason != "not-observed"
        raise (UnavailableError if met_an_error else InvalidError)(
            f"{row.step} {row.result}: {why}", hint=f"Once that is mended: {self.called.apply()}"
        )
