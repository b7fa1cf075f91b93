"""`lastrites approve`."""

from typing import Annotated

import typer

from lastrites.cli.options import ProfileOption, TenantFileArgument, TrustOption
from lastrites.cli.wait_options import WaitMinutesOption, WaitOption, longest_wait
from lastrites.errors import UnavailableError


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
    wait: WaitOption = False,
    wait_minutes: WaitMinutesOption = None,
    profile: ProfileOption = None,
) -> None:
    """Review what an offboarding's lead has asked for, and sign it.

    With --wait and both keys, it asks you about each request as it comes, and ends with the step-up.
    """
    from lastrites.cli.output.offboarding import TerminalConsole
    from lastrites.cli.output.waiting import WaitingConsole
    from lastrites.offboarding.commands.approve import approve
    from lastrites.offboarding.commands.approve_waiting import approve_when_asked

    if (longest := longest_wait(wait_minutes, wait=wait)) is None:
        approve(file, trust, profile, TerminalConsole(), key=key, step_up_key=step_up_key)
        return
    try:
        console = WaitingConsole(longest)
        approve_when_asked(file, trust, profile, console, longest, key=key, step_up_key=step_up_key)
    except KeyboardInterrupt as error:
        raise UnavailableError(
            "interrupted", hint="What you signed stands. Run it again to go on."
        ) from error
