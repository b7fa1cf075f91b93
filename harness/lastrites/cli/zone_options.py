"""The options that `reaper` and `dns-audit` share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from lastrites.config.reaper import ReaperConfig
    from lastrites.target.aws import Aws

ZoneOption = Annotated[str | None, typer.Option("--zone-id", metavar="ID", help="The hosted zone.")]
TableOption = Annotated[
    str | None, typer.Option("--registry-table", metavar="NAME", help="The registry's DynamoDB table.")
]
DomainOption = Annotated[
    str | None,
    typer.Option(
        "--domain", metavar="NAME", help="What accounts' labels sit under. Default: the zone's name."
    ),
]
RoleOption = Annotated[
    list[str] | None,
    typer.Option("--role-arn", metavar="ARN", help="A role in a known account. Repeat it for more."),
]
IgnoreOption = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="LABEL", help="An ordinary word, not an account. Repeat it for more."),
]
ExcludeRegionOption = Annotated[
    list[str] | None,
    typer.Option("--exclude-region", metavar="REGION", help="A Region to leave out. Repeat it for more."),
]
RegionOption = Annotated[
    str | None, typer.Option("--region", metavar="REGION", help="The registry's Region.")
]


def connect_with_settings(
    path: Path | None,
    profile: str | None,
    region: str | None,
    *,
    required: tuple[str, ...],
    **options: object,
) -> "tuple[Aws, ReaperConfig]":
    """Returns an AWS session and the reaper's settings, in which options and variables override the file.

    Raises if a `required` setting is missing, or if the credentials are not for the config's account.
    """
    from lastrites.config.schema import load_config
    from lastrites.model.values import clean_region
    from lastrites.target.account import connect, require_account

    config = load_config(path)
    settings = config.reaper.with_overrides(os.environ, **options)
    for field in required:
        settings.required(field)
    aws = connect(profile, region and clean_region(region))
    if config.target.account_id:
        require_account(aws, config.target.account_id)
    return aws, settings
