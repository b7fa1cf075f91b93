"""`lastrites reaper`: one pass, or one account's explicit offboard."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from lastrites.cli.options import ConfigOption, JsonOption, ProfileOption
from lastrites.cli.zone_options import (
    DomainOption,
    ExcludeRegionOption,
    IgnoreOption,
    RegionOption,
    RoleOption,
    TableOption,
    ZoneOption,
    connect_with_settings,
)
from lastrites.errors import ExitCode, UsageError

if TYPE_CHECKING:
    from lastrites.reaper.summary import PassSummary


class Action(StrEnum):
    OFFBOARD = "offboard"


def register(app: typer.Typer) -> None:
    app.command()(reaper)


def reaper(
    action: Annotated[Action | None, typer.Argument(metavar="offboard", hidden=True)] = None,
    account: Annotated[str | None, typer.Argument(metavar="ACCOUNT", hidden=True)] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Act. Without it, nothing is changed.")] = False,
    zone_id: ZoneOption = None,
    registry_table: TableOption = None,
    domain: DomainOption = None,
    role_arns: RoleOption = None,
    ignored_labels: IgnoreOption = None,
    excluded_regions: ExcludeRegionOption = None,
    config: ConfigOption = None,
    profile: ProfileOption = None,
    region: RegionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Probe the registry's accounts, and expire the DNS of stale ones.

    `reaper offboard ACCOUNT` marks that one account offboarded and deletes its records.
    Both are dry runs without --apply.
    """
    from lastrites.model.values import clean_account_id
    from lastrites.reaper.passes import Reaper

    if action and account is None:
        raise UsageError("no account was given", hint="Run `lastrites reaper offboard ACCOUNT`.")
    account_id = None if account is None else clean_account_id(account)
    aws, settings = connect_with_settings(
        config,
        profile,
        region,
        required=("registry_table", "zone_id"),
        zone_id=zone_id,
        registry_table=registry_table,
        domain=domain,
        role_arns=role_arns,
        ignored_labels=ignored_labels,
        excluded_regions=excluded_regions,
    )
    subject = Reaper(aws, settings, apply=apply)
    _finish(subject.offboard(account_id) if account_id else subject.run(), as_json=as_json)


def _finish(summary: "PassSummary", *, as_json: bool) -> None:
    from lastrites.cli.output.reaper import show_pass_summary, show_problems
    from lastrites.cli.terminal import print_json

    show_problems(summary)
    if as_json:
        print_json(summary.document())
    else:
        show_pass_summary(summary)
    raise typer.Exit(ExitCode.of(summary.outcome))
