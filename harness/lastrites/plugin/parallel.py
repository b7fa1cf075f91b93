"""Shares a long run among forked workers. Each has a lane: a sandbox of its own, and whatever is next.

1. Only this process writes the bundle. It copies in each scenario's rows whole, in the order of the plan.
2. A worker sends what it saw, and the judging is done here. A scenario that none reports never ran.
3. A worker that ends badly puts the whole run in doubt, whatever it reported.
4. No worker outlives this process.
"""

import multiprocessing
import os
import select
import shutil
import sys
import threading
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import pytest

from lastrites.child_process import follow_parent
from lastrites.model.observations import Verdict
from lastrites.model.rows import Row
from lastrites.model.statement import CaseStatus
from lastrites.plugin.environment import Stage
from lastrites.plugin.failures import keep_details
from lastrites.plugin.interrupts import on_interrupt
from lastrites.plugin.state import PROCEEDINGS, STAGE, Order, StepTrace, Trace, trace_of

MOST_LANES = 4  # each costs a sandbox's memory
SCENARIOS_A_LANE = 10  # fewer do not repay starting one
TICKET_BYTES = 2  # a scenario's number. All of them fit in a pipe: only the built-in drills have lanes


def lanes_for(order: Order) -> int:
    """A team's steps, programs and servers may not be fit to be used twice at once."""
    config = order.config
    if (
        sys.platform != "linux"  # elsewhere, system libraries do not survive a fork
        or config.target.kind != "sandbox"
        or config.vault.mode != "binary"
        or config.controller.run
        or config.reaper.is_foreign
        or not all(drill.independent for drill in order.plan.drills)
    ):
        return 1
    return max(
        1, min(len(os.sched_getaffinity(0)), MOST_LANES, len(order.plan.scenarios) // SCENARIOS_A_LANE)
    )


class Played(NamedTuple):
    """A worker's trace of one scenario."""

    name: str
    start: float | None
    stop: float | None
    steps: list[StepTrace]
    setbacks: list[tuple[CaseStatus, str]]
    expected: Verdict | None
    subject: str | None
    rows: list[Row]
    secrets: set[bytes]  # those that no earlier one held


class Lanes:
    """A pytest plugin."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._lanes: list[_Lane] = []

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    @pytest.hookimpl(tryfirst=True)
    def pytest_lastrites_begin(self) -> None:
        """Before the spinner's thread starts. A fork could copy a lock that another thread holds."""
        if threading.active_count() > 1:
            return
        # A pipe, since a worker that died holding a queue's lock would stop the others.
        tickets, writing = os.pipe()
        with os.fdopen(writing, "wb") as queue:
            queue.writelines(number.to_bytes(TICKET_BYTES) for number in range(len(self._session.items)))
        self._lanes += (_Lane(self._session, tickets, number, self._count) for number in range(self._count))
        os.close(tickets)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if not self._lanes:
            return None
        proceedings = session.config.stash[PROCEEDINGS]

        def interrupt() -> None:
            """It raises nothing, since what the workers have seen so far belongs in the evidence."""
            proceedings.doubt("it was interrupted")
            for lane in self._lanes:
                lane.interrupt()

        with on_interrupt(interrupt):
            arrivals = self._arrivals()
            early: dict[str, tuple[_Lane, Played]] = {}
            for item in session.items:
                name = trace_of(item).promised.name
                while name not in early and (arrival := next(arrivals, None)):
                    early[arrival[1].name] = arrival
                if name in early:
                    lane, played = early.pop(name)
                    lane.take_in(item, played)
            for lane in self._lanes:
                if not lane.ended_well():
                    proceedings.doubt("a worker process did not finish its scenarios")
        return True

    def _arrivals(self) -> Iterator[tuple["_Lane", Played]]:
        """Until every worker has ended, in whatever way."""
        lanes = {lane.inbox.fileno(): lane for lane in self._lanes}
        while lanes:
            for ready in select.select(lanes, (), ())[0]:
                try:
                    played = lanes[ready].inbox.recv()
                except (EOFError, OSError):
                    del lanes[ready]
                else:
                    yield lanes[ready], played

    def pytest_sessionfinish(self) -> None:
        for lane in self._lanes:
            lane.kill()


class _Lane:
    def __init__(self, session: pytest.Session, tickets: int, number: int, count: int) -> None:
        self._config = session.config
        self._run = session.config.stash[PROCEEDINGS].run
        self._cast = session.config.stash[STAGE].cast  # made before the fork, so that all have the same keys
        self._folder = self._run.private / f"lane-{number}"
        self._interrupted = False
        context = multiprocessing.get_context("fork")
        # Two-way, because that gives a buffer large enough for a worker to get well ahead.
        self.inbox, self._outbox = context.Pipe()
        taken = iter(lambda: os.read(tickets, TICKET_BYTES), b"")
        items = (session.items[int.from_bytes(ticket)] for ticket in taken)
        self._worker = context.Process(target=self._work, args=(items, number, count))
        self._worker.start()
        self._outbox.close()

    def take_in(self, item: pytest.Item, played: Played) -> None:
        trace = trace_of(item)
        self._run.secrets |= played.secrets
        trace.start = played.start
        item.ihook.pytest_lastrites_scenario(trace=trace)
        copies = {row.seq: trace.record.copy_in(row, self._folder) for row in played.rows}
        for step in played.steps:
            step.rows = [copies.pop(row.seq) for row in step.rows]
            if step.stop is not None:
                item.ihook.pytest_lastrites_step(step=step)
        trace.steps, trace.loose_rows, trace.setbacks = played.steps, list(copies.values()), played.setbacks
        trace.record.expected, trace.record.subject, trace.stop = played.expected, played.subject, played.stop
        item.ihook.pytest_lastrites_scenario(trace=trace)

    def interrupt(self) -> None:
        """A step may swallow the first request."""
        (self._worker.kill if self._interrupted else self._worker.terminate)()
        self._interrupted = True

    def ended_well(self) -> bool:
        """If not, its own ledger stays in the private folder."""
        self._worker.join()
        if self._worker.exitcode == 0:
            shutil.rmtree(self._folder)
        return self._worker.exitcode == 0

    def kill(self) -> None:
        self._worker.kill()
        self._worker.join()
        self.inbox.close()

    def _work(self, items: Iterator[pytest.Item], number: int, count: int) -> None:
        follow_parent()
        # A worker and its sandbox take turns, which is quicker when they share cores with no other lane.
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[number::count] or cores)
        hook = self._config.hook
        for watcher in {each.plugin for each in hook.pytest_lastrites_scenario.get_hookimpls()}:
            self._config.pluginmanager.unregister(watcher)
        try:
            self._run.branch_off(self._folder, number, count)
            self._play(items)
        except BaseException as error:
            keep_details(f"Worker {number}", error, self._run)
            sys.exit(1)

    def _play(self, items: Iterator[pytest.Item]) -> None:
        parents, sent = self._config.stash[STAGE], set(self._run.secrets)
        with Stage(parents.config) as stage:
            stage.cast, self._config.stash[STAGE] = self._cast, stage
            for secret in stage.secrets():
                self._run.keep_secret(secret)
            for item, following in pairwise(chain(items, [None])):
                assert item
                try:
                    item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
                finally:
                    self._outbox.send(_played(trace_of(item), self._run.secrets - sent))
                sent |= self._run.secrets


def _played(trace: Trace, secrets: set[bytes]) -> Played:
    record = trace.record
    seen = (trace.start, trace.stop, trace.steps, trace.setbacks)
    return Played(record.name, *seen, record.expected, record.subject, record.rows, secrets)
