"""`lastrites approve`."""

from typing import Annotated

import typer

from lastrites.cli.options import ProfileOption, TenantFileArgument, TrustOption


def register(app: typer.Typer) -> None:
    app.command()(approve)


def approve(
    file: TenantFileArgument,
    trust: TrustOption,
    key: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Your key: a file, awskms:ARN, hv:NAME or hsm:ID.")
    ] = None,
    step_up_key: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Your second key, to answer a shred's challenge.")
    ] = None,
    profile: ProfileOption = None,
) -> None:
    """Review what an offboarding's lead has asked for, and sign it."""
    from lastrites.cli.output.offboarding import TerminalConsole
    from lastrites.offboarding.commands.approve import approve

    approve(file, trust, profile, TerminalConsole(), key=key, step_up_key=step_up_key)
