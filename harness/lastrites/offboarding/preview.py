"""What an offboarding would do, and what would stop it as things stand. It changes nothing."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from lastrites.cli.output.inventory import print_as_table
from lastrites.cli.output.offboarding import show_changes, show_final_date, show_unexported
from lastrites.cli.terminal import echo
from lastrites.config.offboarding import Step, load_tenant_file
from lastrites.controller.export import (
    arn_of,
    checked_destination,
    is_still_there,
    require_not_anothers,
    vet_snapshot,
)
from lastrites.controller.order import end_of
from lastrites.controller.tagged import TaggedDestroyer
from lastrites.controller.tofu import TofuDestroyer
from lastrites.errors import ExitCode, InvalidError, LastritesError, UnavailableError
from lastrites.inventory import take_inventory
from lastrites.model.observations import Observation
from lastrites.model.steps import COMMERCIAL
from lastrites.model.tenant import Export, TransitKey
from lastrites.offboarding.job import Job, connect, destroyer_for
from lastrites.offboarding.recording.omissions import omissions, show_omissions
from lastrites.offboarding.resolved_config import amended, find_pinned, pin
from lastrites.offboarding.shared_store import Claim
from lastrites.offboarding.steps.retaining import require_keeps, require_real, require_state_exists
from lastrites.offboarding.stops import Invocation, Pause
from lastrites.target.account import require_account
from lastrites.target.aws import AWS_ERRORS, describe_aws_error
from lastrites.target.vault import vault_for
from lastrites.text import format_time, pluralise
from lastrites.witness.transit import describe_transit_key


def preview(called: Invocation) -> ExitCode:
    file = load_tenant_file(called.path)
    aws = connect(file.tenant, called.profile)
    require_account(aws, file.tenant.account_id)
    earlier = find_pinned(called.path, file.tenant, called.out)
    job = Job(called, aws, amended(aws, earlier, file)[0] if earlier else pin(aws, called.path, file))
    job.worm.check([job.tenant.key_arn])
    claim = job.exchange.get("claim", Claim)
    look = Preview(job)
    look.show()
    begun = f" It has begun, on {claim.host} with --out {claim.out}." if claim else ""
    marked = f" See above for {pluralise(len(look.obstacles), 'obstacle')}." if look.obstacles else ""
    Pause(1, f"Nothing was changed.{marked}{begun}", (("The lead, to do it", called.apply()),)).show("bold")
    return ExitCode.gravest(ExitCode.of(look.inventory.outcome), *look.obstacles)


class Preview:
    def __init__(self, job: Job) -> None:
        tenant, survey = job.tenant, job.story.last("survey")
        self.job = job
        self.obstacles: list[ExitCode] = []
        self.surveyed = job.load(survey, Observation).resources if survey else ()  # which may be gone by now
        self.inventory = take_inventory(
            job.aws,
            tenant.key_arn,
            tenant.scope,
            exceptions=tenant.exceptions,
            protected=job.pinned.kept_buckets,
            earlier=self.surveyed,
        )

    def show(self) -> None:
        job = self.job
        echo(f"{job.title}. This is what it would do.", style="bold")
        for step in job.steps:
            if job.story.done(step):
                echo(f"{step}: done")
            else:
                self._describe(step)
        echo("post-checks: after the shred, and again at the end, look for whatever of the tenant's remains")
        show_omissions(omissions(job))
        echo()
        echo(
            "The inventory as of now. What the destroy deletes will have left it before the shred.",
            style="bold",
        )
        print_as_table(self.inventory)

    @contextmanager
    def _trying(self, what: str) -> Iterator[None]:
        """An obstacle does not end the preview, so that one look shows them all."""
        try:
            try:
                yield
            except AWS_ERRORS as error:
                raise UnavailableError(f"{what} could not be read: {describe_aws_error(error)}") from error
        except LastritesError as error:
            unknown = isinstance(error, UnavailableError)
            self.obstacles.append(ExitCode.INCONCLUSIVE if unknown else ExitCode.FAILED)
            mark = "COULD NOT CHECK" if unknown else "WOULD BE REFUSED"
            echo(f"  {mark}: {error}. {error.hint or ''}".rstrip(), style="yellow" if unknown else "bold red")

    def _describe(self, step: str) -> None:
        job, contract = self.job, self.job.config.contract
        if step in COMMERCIAL:
            day = {"terminate": contract.end_date, "purge": contract.deletion_deadline}.get(step)
            echo(f"{step}: {_after(day)}{_means(job.config.step(step))}")
        elif step == "prerequisites":
            echo(
                f"{step}: record the end date, {contract.end_date}, and the notice of {contract.notified_on}"
            )
        elif step == "export" and job.tenant.export:
            self._export(job.tenant.export)
        elif step == "export-receipt":
            echo(f"{step}: wait for the recipient's signature")
        elif step == "destroy":
            with TemporaryDirectory() as scratch:
                self._destroy(destroyer_for(job.aws, job.config, Path(scratch), job.called.profile))
        elif step == "crypto-shred":
            self._shred()

    def _export(self, export: Export) -> None:
        aws, tenant, to = self.job.aws, self.job.tenant, export.to
        echo(f"export: copy under {export.key_arn}")
        with self._trying("the export's key"):
            checked_destination(aws, tenant, export)
        for bucket in tenant.scope.buckets:
            copy = f"s3://{bucket.name} to s3://{to.bucket}/{to.prefix}{bucket.name}/"
            self._copy(arn_of(tenant, bucket), copy, partial(require_not_anothers, aws, tenant, bucket))
        for arn in export.snapshots:
            self._copy(
                arn, f"{arn} to {export.copy_of(arn)}", partial(vet_snapshot, aws, tenant, export, arn)
            )
        show_unexported(self.job.config, self.inventory.resources)

    def _copy(self, source: str, copy: str, vet: Callable[[], None]) -> None:
        """A survey comes after the export, so what it saw has been exported."""
        with self._trying(source):
            there = is_still_there(source, self.surveyed, vet)
            echo(f"  copy    {copy}" if there else f"  gone    {source}, since it was exported")

    def _destroy(self, destroyer: TofuDestroyer | TaggedDestroyer | None) -> None:
        job, found = self.job, self.inventory.resources
        when = _after(job.config.contract.export_until)
        if destroyer is None:
            echo(f"destroy: {when}wait for it to be done elsewhere, and for a signed statement")
            if not job.story.last("survey"):
                echo(
                    "  If it is stated before `--apply` reaches it, there is no inventory before the destroy."
                )
            return
        echo(f"destroy: {when}after a second person has approved the plan")
        planned: set[str] = set()
        with self._trying("the tenant's resources"):
            changes = (
                destroyer.preview() if isinstance(destroyer, TofuDestroyer) else destroyer.preview(job.tenant)
            )
            planned = {change.resource for change in changes}
            show_changes(job.config, changes, already_marked=() if job.story.done("export") else found)
            require_keeps(job.pinned, changes)
            if isinstance(destroyer, TaggedDestroyer):
                destroyer.plan(job.tenant)
        for arn in (each for each in job.config.retained if each not in planned):
            with self._trying(arn):
                require_real(job, arn, found)
                echo(f"  keep    {arn}")
        with self._trying("the workspace's state"):
            require_state_exists(job)

    def _shred(self) -> None:
        job, key_arns, contract = self.job, self.inventory.key_arns, self.job.config.contract
        echo("crypto-shred: after a second person's approval and step-up")
        for arn in key_arns:
            echo(f"  shred   {arn}")
        if transit := job.tenant.transit:
            with self._trying(transit.address):
                _require_transit_key(job, transit)
                echo(f"  keep    {transit.address}")
        soonest = max(job.now(), end_of(contract.end_date), end_of(contract.export_until or date.min))
        show_final_date(soonest.date(), key_arns, job.tenant.window_days, contract.deletion_deadline)


def _require_transit_key(job: Job, key: TransitKey) -> None:
    try:
        vault = vault_for(job.pinned.file.vault)
    except LastritesError as error:
        raise UnavailableError(f"{key.address} was not looked for, since {error}") from error
    seen, _ = describe_transit_key(vault.client(), key, None)
    if seen.unreachable:
        hint = "Check the address under `[vault]`, the token, and that Vault is unsealed."
        raise UnavailableError(f"Vault did not show {key.address}: {seen.error}", hint=hint)
    if seen.error:
        raise InvalidError(f"{key.address} does not exist", hint="Check `mount` and `name` under `transit`.")


def _after(day: date | None) -> str:
    return f"from {format_time(end_of(day))}, " if day else ""


def _means(step: Step) -> str:
    check = f", checked by `{shlex.join(step.check)}`" if step.check else ""
    if step.run:
        return f"run `{shlex.join(step.run)}`{check or ', with no check, so only stated'}"
    return f"wait for it to be done elsewhere{check or ', and for a signed statement'}"
