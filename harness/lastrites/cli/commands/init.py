"""`lastrites init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from lastrites.cli.terminal import echo

PLACEHOLDER = "000000000000"


def register(app: typer.Typer) -> None:
    app.command()(init)


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the files go.")] = Path(),
    account_id: Annotated[
        str, typer.Option(metavar="ID", help="The disposable account.", show_default=False)
    ] = PLACEHOLDER,
    region: Annotated[str, typer.Option(metavar="NAME", help="Where the drills run.")] = "us-east-1",
) -> None:
    """Write a config, IAM and Vault policies, and a module for the evidence bucket.

    It calls no service, and never overwrites a file.
    """
    from lastrites.config.target import TargetConfig
    from lastrites.model.values import clean_account_id, clean_region
    from lastrites.setup.starter import starter_files, write_new
    from lastrites.target.disposable.admission import marking_command

    target = TargetConfig("account", clean_account_id(account_id), (clean_region(region),))
    contents = starter_files(target)
    write_new(folder, contents)
    for name in sorted(contents):
        echo(f"Wrote {folder / name}")
    echo()
    if target.account_id == PLACEHOLDER:
        echo(
            f"No --account-id was given: put yours in the place of {PLACEHOLDER}, everywhere.", style="yellow"
        )
    echo("1. If all in the account can be lost, have its administrator mark it as disposable:")
    echo(f"     {marking_command(target)}", style="cyan")
    echo(f"2. Attach {folder / 'policies/iam.json'} to the role or user that will run the drills.")
    echo(f"3. Apply {folder / 'evidence-bucket'} in another account, and put its output in the config.")
    echo("4. Enrol the lead, approver, officer and runner with `lastrites keys`.")
    echo("5. Check it all:")
    echo(
        f"     {shlex.join(('lastrites', 'doctor', '--config', str(folder / 'lastrites.toml')))}",
        style="cyan",
    )
