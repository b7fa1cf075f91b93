"""Follows each scenario step by step. pytest's own verdicts are not used: marks and plugins can bend them."""

from collections.abc import Generator
from time import time

import pytest

from lastrites.errors import UnavailableError
from lastrites.model.statement import CaseStatus
from lastrites.plugin.failures import keep_details, setback
from lastrites.plugin.state import ORDER, STAGE, trace_of

EXCUSES = frozenset({"skip", "skipif", "xfail"})


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    trace = trace_of(item)
    if trace.start is not None:
        trace.setbacks.append(("inconclusive", "it was run more than once"))
    trace.start = time()
    item.config.stash[STAGE].begin_scenario(trace)
    item.ihook.pytest_lastrites_scenario(trace=trace)
    try:
        return (yield)
    except BaseException:
        _end_step(item, "inconclusive")
        trace.setbacks.append(("inconclusive", "it was interrupted"))
        raise
    finally:
        trace.stop = time()
        item.ihook.pytest_lastrites_scenario(trace=trace)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    trace = trace_of(item)
    if reason := item.config.stash[ORDER].plan.waived.get(trace.promised.name):
        trace.setbacks.append(("waived", reason))
        raise _Waived(f"waived: {reason}")
    if excuses := EXCUSES & (trace.promised.tags | {mark.name for mark in item.iter_markers()}):
        raise UnavailableError(
            f"it is tagged @{min(excuses)}; a waiver in the config is the way to leave it out"
        )


class _Waived(pytest.skip.Exception):  # type: ignore[misc,name-defined]
    pass


def pytest_bdd_before_step(request: pytest.FixtureRequest) -> None:
    request.config.hook.pytest_lastrites_step(step=trace_of(request.node).begin_step())


def pytest_bdd_step_func_lookup_error(request: pytest.FixtureRequest) -> None:
    pytest_bdd_before_step(request)


def pytest_bdd_after_step(request: pytest.FixtureRequest) -> None:
    _end_step(request.node, "passed")


def _end_step(item: pytest.Item, status: CaseStatus) -> None:
    if step := trace_of(item).end_step(status):
        item.config.hook.pytest_lastrites_step(step=step)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    if call.excinfo and not isinstance(error := call.excinfo.value, _Waived):
        trace = trace_of(item)
        status, reason = setback(error, trace.record.run)
        trace.setbacks.append((status, reason))
        _end_step(item, status)
        if status != "not-applicable":
            keep_details(trace.promised.name, error, trace.record.run)
            if not item.config.getoption("usepdb", False):
                call.excinfo = _bare(f"{status}: {reason}")
    return (yield)


def _bare(message: str) -> pytest.ExceptionInfo[BaseException]:
    """All that other reporters get: a traceback of theirs would show arguments, secrets among them."""
    try:
        pytest.fail(message, pytrace=False)
    except pytest.fail.Exception:
        return pytest.ExceptionInfo.from_current()
