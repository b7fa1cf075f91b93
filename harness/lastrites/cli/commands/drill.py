"""`lastrites drill`."""

import gc
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lastrites.cli.options import ConfigOption, JsonOption, OutOption, ScenarioOption, built_in_drills
from lastrites.cli.terminal import echo, echo_error, print_json
from lastrites.errors import ExitCode, LastritesError, UnavailableError

if TYPE_CHECKING:
    from lastrites.config.schema import Config
    from lastrites.plugin.environment import Environment
    from lastrites.plugin.result import RunResult
    from lastrites.suite.catalogue import CatalogueEntry


def register(app: typer.Typer) -> None:
    app.command()(drill)


def drill(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME",
            help="Default: all but the opt-in drills; in an account, crypto-shred.",
            autocompletion=built_in_drills,
        ),
    ] = None,
    list_only: Annotated[
        bool, typer.Option("--list", help="Show the drills, or the scenarios and steps of those named.")
    ] = False,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", metavar="TAG", help="Only scenarios with it. Repeatable.")
    ] = None,
    scenarios: ScenarioOption = None,
    every_step: Annotated[bool, typer.Option("--steps", help="Show every step, in long drills too.")] = False,
    report: Annotated[
        bool, typer.Option("--report", help="Then render the certificate and the Allure report.")
    ] = False,
    unattended: Annotated[
        bool, typer.Option("--unattended", help="In an account: throwaway keys in place of people.")
    ] = False,
    accepted_retention: Annotated[
        int | None,
        typer.Option("--accept-retention", metavar="DAYS", help="In an account: lock the evidence unasked."),
    ] = None,
    config_file: ConfigOption = None,
    out: OutOption = Path(),
    as_json: JsonOption = False,
) -> None:
    """Run game-day drills, and leave signed evidence."""
    from lastrites.config.schema import load_config
    from lastrites.suite.catalogue import catalogue, choose

    config = load_config(config_file)
    account = None
    if config.target.kind == "account" and not list_only:
        from lastrites.cli.output.account import TerminalAccountDisplay
        from lastrites.plugin.account_environment import GAME_DAY, AccountEnvironment, AccountOptions

        # First of all, so that no other refusal hides that this is the wrong account.
        options = AccountOptions(config_file, unattended, accepted_retention)
        account = AccountEnvironment(config, options, TerminalAccountDisplay())
        names = names or [GAME_DAY]
    entries = catalogue(config.drills)
    drills = choose(entries, names or ())
    if list_only:
        _list(drills if names else list(entries.values()), in_full=bool(names), as_json=as_json)
        return
    with _stdout_to_stderr() if as_json else nullcontext():
        result = _run(config, account, drills, tags or [], scenarios or [], out, every_step=every_step)
        rendered = _render(result) if report else ExitCode.PASSED
    if as_json:
        print_json(result)
    raise typer.Exit(ExitCode.most_severe(ExitCode.of(result.outcome), rendered))


def _render(result: "RunResult") -> ExitCode:
    """Renders the certificate and the Allure report, and returns an exit code.

    It does not raise, because an error here must not hide a drill's failure.
    """
    from lastrites.approval.trust_file import load_trust
    from lastrites.cli.output.reports import print_report_paths
    from lastrites.evidence.verify import verify_bundle
    from lastrites.report.render import write_reports

    try:
        write_reports(
            verify_bundle(Path(result.evidence), load_trust(Path(result.trust))), Path(result.reports)
        )
    except LastritesError as error:
        echo_error(error, error.hint)
        return error.exit_code
    except KeyboardInterrupt:
        again = shlex.join(("lastrites", "report", result.evidence, "--trust", result.trust))
        echo_error("interrupted before the reports were rendered", f"The bundle is sealed. Run: {again}")
        return ExitCode.INCONCLUSIVE
    echo()
    print_report_paths(Path(result.reports))
    return ExitCode.PASSED


def _list(drills: "list[CatalogueEntry]", *, in_full: bool, as_json: bool) -> None:
    from lastrites.cli.output.drill_list import show_in_full, show_overview
    from lastrites.suite.listing import list_drills
    from lastrites.target.ambient import no_target

    # Listing imports a team's steps, which may print or make clients.
    with _stdout_to_stderr(), no_target():
        listed = list_drills(drills)
    if as_json:
        print_json({"format": 1, "drills": listed})
    else:
        (show_in_full if in_full else show_overview)(listed)


def _run(
    config: "Config",
    account: "Environment | None",
    drills: "list[CatalogueEntry]",
    tags: list[str],
    scenarios: list[str],
    out: Path,
    *,
    every_step: bool,
) -> "RunResult":
    from lastrites.plugin.environment import Environment
    from lastrites.plugin.interrupts import on_interrupt, raise_interrupt

    try:
        with on_interrupt(raise_interrupt), account or Environment(config) as environment:
            # Imported only now, while the sandbox starts on another core.
            with _no_garbage_collection():
                from lastrites.cli.output.drill_progress import DrillProgress
                from lastrites.cli.output.drill_summary import show_run_result
                from lastrites.plugin.launch import run_drills
                from lastrites.plugin.state import RunRequest
                from lastrites.suite.plan import make_plan

            plan = make_plan(drills, config.drills, tags=tags, names=scenarios)
            progress = DrillProgress(plan, every_step=every_step)
            result = run_drills(RunRequest(config, plan, out.absolute()), environment, [progress])
            show_run_result(result)
    except KeyboardInterrupt:
        raise UnavailableError("interrupted") from None
    return result


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Pauses the garbage collector, for imports that make many objects and no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Redirects file descriptor 1 to stderr, so that no step or child process can corrupt the JSON."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
