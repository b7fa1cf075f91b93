"""Supports plain `pytest drills/`, by building the run's request from pytest's arguments."""

from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path

import pytest

from lastrites.cli.output.drill_summary import show_run_result
from lastrites.cli.terminal import echo_error
from lastrites.config.schema import Config
from lastrites.errors import LastritesError, UsageError
from lastrites.plugin.environment import Environment
from lastrites.plugin.interrupts import on_interrupt, raise_interrupt
from lastrites.plugin.lifecycle import why_no_result
from lastrites.plugin.result import RUN_RESULT
from lastrites.plugin.state import ENVIRONMENT, PLANNED, RUN_REQUEST, RunRequest
from lastrites.suite.catalogue import CatalogueEntry, catalogue
from lastrites.suite.plan import make_plan
from lastrites.target.ambient import no_target


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--out", type=Path, metavar="DIR", help="The parent of evidence/ and reports/.")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config, settings = session.config, Config()
    try:
        if config.getoption("dist", "no") != "no":
            raise UsageError("drills share one sandbox and one ledger, so they cannot run under xdist")
        drills = [drill for drill in catalogue(settings.drills).values() if _is_asked_for(drill, config)]
        if not drills:
            raise UsageError("no drill was named", hint="Run `pytest drills/` or `pytest harness/`.")
        out = (config.getoption("out") or config.rootpath).absolute()
        config.stash[RUN_REQUEST] = RunRequest(settings, make_plan(drills, settings.drills), out)
        if not config.option.collectonly:
            stack = ExitStack()
            config.add_cleanup(stack.close)
            stack.enter_context(on_interrupt(raise_interrupt))
            config.stash[ENVIRONMENT] = stack.enter_context(Environment(settings))
    except LastritesError as error:
        pytest.exit(f"{error}. {error.hint or ''}", returncode=error.exit_code)


def _is_asked_for(drill: CatalogueEntry, config: pytest.Config) -> bool:
    """Returns whether the paths on the command line include this drill.

    Only the paths count, so scenarios that `-k` or `--ignore` leaves out stay in the plan and are
    inconclusive.
    """
    paths = {
        (config.invocation_params.dir / argument.partition("::")[0]).resolve() for argument in config.args
    }
    file = drill.file or Path()
    return file in paths or (not drill.opt_in and not paths.isdisjoint(file.parents))


@pytest.hookimpl(wrapper=True)
def pytest_collection() -> Generator[None, object, object]:
    with no_target():
        return (yield)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if other := next((item for item in items if PLANNED not in item.stash), None):
        raise pytest.UsageError(f"{other.nodeid} is not a drill's scenario: run other tests on their own")


@pytest.hookimpl(wrapper=True)
def pytest_unconfigure(config: pytest.Config) -> Generator[None]:
    yield
    if RUN_RESULT in config.stash:
        show_run_result(config.stash[RUN_RESULT])
    elif RUN_REQUEST in config.stash:
        echo_error(why_no_result(config))
