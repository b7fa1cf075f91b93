"""`lastrites offboard`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from lastrites.cli.options import JsonOption, OutOption, ProfileOption, TenantFileArgument
from lastrites.errors import UsageError

KeyOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="The lead's key: a file, awskms:ARN, hv:NAME or hsm:ID.")
]


class PlanChoice(StrEnum):
    DESTROY = "destroy"
    CHANGE = "change"


class RunByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        named = not args or args[0] in (*self.commands, "-h", "--help")
        return super().parse_args(ctx, args if named else ["run", *args])


def register(app: typer.Typer) -> None:
    group = typer.Typer(cls=RunByDefault, no_args_is_help=True, rich_markup_mode=None)
    for command in (run, status, attest, abort):
        group.command()(command)
    summary = "Offboard a real tenant. `offboard FILE` shows what it would do, and `--apply` does it."
    app.add_typer(group, name="offboard", help=summary)


def run(
    file: TenantFileArgument,
    apply: Annotated[bool, typer.Option("--apply", help="Do it, as far as it can go for now.")] = False,
    key: KeyOption = None,
    plan: Annotated[
        PlanChoice | None, typer.Option(help="Plan afresh: the destroy, or a change to the workspace's code.")
    ] = None,
    receipt: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The recipient's signature on the export's receipt.")
    ] = None,
    accept_changes: Annotated[
        bool, typer.Option("--accept-changes", help="Record edits to the tenant's file, and go on.")
    ] = False,
    new_attempt: Annotated[
        bool, typer.Option("--new-attempt", help="Start again after an abort or a cancelled deletion.")
    ] = False,
    out: OutOption = Path(),
    profile: ProfileOption = None,
) -> None:
    """Show what it would do or, with --apply, do it. The word `run` may be left out.

    With --apply it exits 3 while it waits for a person or a date, and 0 only once every step is done.
    Without, it exits 1 if something would be refused or the inventory fails, and 3 if it could not check.
    """
    from lastrites.offboarding import preview, runbook
    from lastrites.offboarding.stops import Invocation

    called = Invocation(file, out, profile, key)
    wishes = runbook.ApplyOptions(accept_changes, new_attempt, plan and plan.value, receipt)
    if apply:
        raise typer.Exit(runbook.apply(called, wishes))
    if wishes != runbook.ApplyOptions():
        raise UsageError("--plan, --receipt, --accept-changes and --new-attempt need --apply")
    raise typer.Exit(preview.preview(called))


def status(
    file: TenantFileArgument,
    out: OutOption = Path(),
    profile: ProfileOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show where it stands. Exits 0 only once every step is done."""
    from lastrites.offboarding import overview
    from lastrites.offboarding.stops import Invocation

    raise typer.Exit(overview.status(Invocation(file, out, profile), as_json=as_json))


def attest(
    file: TenantFileArgument,
    step: Annotated[
        str, typer.Argument(help="The next step, `reconcile`, or `teardown` for every step before the shred.")
    ],
    text: Annotated[str, typer.Argument(help="What was done, and where. It goes into the evidence.")],
    key: KeyOption = None,
    out: OutOption = Path(),
    profile: ProfileOption = None,
) -> None:
    """Sign a statement that a step was done elsewhere."""
    from lastrites.offboarding import runbook
    from lastrites.offboarding.stops import Invocation

    raise typer.Exit(runbook.attest(Invocation(file, out, profile, key), step, text))


def abort(
    file: TenantFileArgument,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="It goes into the evidence.")] = None,
    key_only: Annotated[
        bool, typer.Option("--key-only", help="Bring the key back, and undo no other step.")
    ] = False,
    out: OutOption = Path(),
    profile: ProfileOption = None,
) -> None:
    """Cancel the key's deletion, undo what can be undone, and prove that the data reads again."""
    from lastrites.offboarding import aborting
    from lastrites.offboarding.stops import Invocation

    raise typer.Exit(aborting.abort(Invocation(file, out, profile), reason, key_only=key_only))
