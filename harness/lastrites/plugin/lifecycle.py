"""Opens the run before the first scenario, and seals it after the last, however that came about."""

import gc
from collections.abc import Generator

import pytest

from lastrites.errors import ExitCode, LastritesError, UnavailableError, UsageError
from lastrites.evidence.database import Mirror
from lastrites.evidence.run import Run
from lastrites.plugin import hooks
from lastrites.plugin.failures import keep_details, setback
from lastrites.plugin.interrupts import carry_on, on_interrupt
from lastrites.plugin.result import ENDING, conclude
from lastrites.plugin.state import ORDER, PROCEEDINGS, STAGE, Proceedings, Trace
from lastrites.subject.program import require_programs
from lastrites.target.aws import hang_up_new_clients

STOPPED_BY = pytest.StashKey[BaseException]()  # whatever kept the run from opening


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hooks)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, object, object]:
    if session.config.option.collectonly:
        return (yield)
    try:
        proceedings = _open(session.config)
    except Exception as error:
        session.config.stash[STOPPED_BY] = error
        raise session.Failed from error

    def interrupt() -> None:
        # Noted first, since a step may swallow the exception.
        proceedings.doubt("it was interrupted")
        session.shouldstop = "interrupted"
        raise KeyboardInterrupt

    with on_interrupt(interrupt):
        target = session.config.stash[STAGE].target
        session.config.hook.pytest_lastrites_begin(proceedings=proceedings, target=target)
        return (yield)


def _open(config: pytest.Config) -> Proceedings:
    order, stage = config.stash[ORDER], config.stash[STAGE]
    order.config.evidence.database_url()  # a bad setting is refused before anything is written
    require_programs(order.config)
    gc.set_threshold(20_000)  # at the usual 700, a tenth of the run goes on walking botocore's models
    stage.prepare(order.plan)
    secrets = stage.secrets()
    try:
        run = Run(order.out)
    except OSError as error:
        raise UsageError(
            f"cannot write evidence under {order.out}: {error.strerror}",
            hint="Name another folder with --out.",
        ) from error
    for secret in secrets:
        run.keep_secret(secret)
    traces = {promised.name: Trace(promised, run) for promised in order.plan.scenarios}
    config.stash[PROCEEDINGS] = Proceedings(run, traces, Mirror.configured(run, order.config.evidence))
    stage.begin(config.stash[PROCEEDINGS])
    return config.stash[PROCEEDINGS]


def pytest_runtest_logfinish() -> None:
    """pytest-bdd keeps what a step returned for the whole run, and a user may have only 256 open files."""
    hang_up_new_clients()
    gc.collect(1)  # for libcurl's connections


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> Generator[None]:
    config = session.config
    proceedings = config.stash.get(PROCEEDINGS, None)
    if proceedings is None:
        yield
        error = config.stash.get(STOPPED_BY, None)
        session.exitstatus = error.exit_code if isinstance(error, LastritesError) else ExitCode.INCONCLUSIVE
        return
    try:
        yield  # after an early stop, this is where pytest tears the fixtures down
    except BaseException as error:
        keep_details("Tearing down", error, proceedings.run)
        proceedings.doubt(f"tearing down: {setback(error, proceedings.run)[1]}")
    with on_interrupt(carry_on):
        if session.exitstatus != pytest.ExitCode.OK and not _is_explained(proceedings):
            proceedings.doubt("pytest met a problem outside the scenarios")
        ending = config.stash[ENDING] = conclude(proceedings, config.stash[ORDER].plan, config.stash[STAGE])
        session.exitstatus = ExitCode.of(ending.outcome)


def _is_explained(proceedings: Proceedings) -> bool:
    return any(case.status in ("failed", "inconclusive") for case in proceedings.cases())


def why_no_ending(config: pytest.Config) -> BaseException:
    return config.stash.get(STOPPED_BY, UnavailableError("no scenario ran, so nothing was proved"))
