"""Plain `pytest drills/`: works out from pytest's arguments what `lastrites drill` is told by its own."""

from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path

import pytest

from lastrites.cli.output.drill_summary import show_ending
from lastrites.cli.terminal import echo_error
from lastrites.config.schema import Config
from lastrites.errors import LastritesError, UsageError
from lastrites.plugin.environment import Stage
from lastrites.plugin.interrupts import on_interrupt, stop
from lastrites.plugin.lifecycle import why_no_ending
from lastrites.plugin.result import ENDING
from lastrites.plugin.state import ORDER, PROMISED, STAGE, Order
from lastrites.suite.catalogue import Entry, catalogue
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
        config.stash[ORDER] = Order(settings, make_plan(drills, settings.drills), out)
        if not config.option.collectonly:
            stack = ExitStack()
            config.add_cleanup(stack.close)
            stack.enter_context(on_interrupt(stop))
            config.stash[STAGE] = stack.enter_context(Stage(settings))
    except LastritesError as error:
        pytest.exit(f"{error}. {error.hint or ''}", returncode=error.exit_code)


def _is_asked_for(drill: Entry, config: pytest.Config) -> bool:
    """By the paths as typed, so that whatever else narrows the run leaves scenarios unanswered."""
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
    if stranger := next((item for item in items if PROMISED not in item.stash), None):
        raise pytest.UsageError(f"{stranger.nodeid} is not a drill's scenario: run other tests on their own")


@pytest.hookimpl(wrapper=True)
def pytest_unconfigure(config: pytest.Config) -> Generator[None]:
    yield
    if ENDING in config.stash:
        show_ending(config.stash[ENDING])
    elif ORDER in config.stash:
        echo_error(why_no_ending(config))
