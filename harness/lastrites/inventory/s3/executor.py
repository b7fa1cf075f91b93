"""Keeps several shards going at once, in threads or on a cluster, until none is left."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple, Protocol, TypeVar

from lastrites.inventory.calls import UnreadError
from lastrites.inventory.s3.shards import VERSIONS, Shard
from lastrites.inventory.s3.versions import Inspector

CUT_AFTER_SECONDS = 2.0
SILENCE_SECONDS = 900.0  # far longer than a page takes with every retry


class Step(Protocol):
    @property
    def rest(self) -> tuple[Shard, ...]: ...


S = TypeVar("S", bound=Step)
Job = Callable[[Inspector, Shard, bool], S]  # the flag asks it to cut what is left


class Crew(NamedTuple):
    submit: Callable[[Job[Any], Shard, bool], Future[Any]]
    width: int  # how many shards it can use at once


def walk(crew: Crew, job: Job[S], shards: Iterable[Shard]) -> Iterator[S]:
    """Yields each page's result before any that follows from it, and raises if any shard was not finished.

    The next page is asked for before this one is yielded. Shards are cut only while the caller spends more
    time waiting for pages than working on them.
    """
    queue = deque(shards)
    running: list[Future[S]] = []
    failure: UnreadError | None = None
    started, waited = time.monotonic(), 0.0

    def top_up() -> None:
        starved = waited >= max(CUT_AFTER_SECONDS, time.monotonic() - started - waited)
        while queue and len(running) < crew.width:
            cut = starved and len(running) + len(queue) < crew.width
            running.append(_submit(crew, job, queue.popleft(), cut))

    try:
        top_up()
        while running:
            before = time.monotonic()
            done = wait(running, SILENCE_SECONDS, FIRST_COMPLETED).done
            waited += time.monotonic() - before
            if not done:
                raise UnreadError(VERSIONS, "NoAnswer", "No page came back in time, so the scan was given up")
            running.remove(future := next(each for each in running if each in done))
            try:
                step = future.result()
            except Exception as error:
                failure = _as_unread(error)  # the other shards go on: they may hold a survivor
                top_up()
                continue
            queue.extend(step.rest)
            top_up()
            yield step
    finally:
        for future in running:
            future.cancel()
    if failure:
        raise failure


def _submit(crew: Crew, job: Job[S], shard: Shard, cut: bool) -> Future[S]:
    try:
        return crew.submit(job, shard, cut)
    except Exception as error:
        raise _as_unread(error) from error


def _as_unread(error: Exception) -> UnreadError:
    """A cluster has errors of its own, such as for a lost worker or scheduler, with no common base."""
    if isinstance(error, UnreadError):
        return error
    return UnreadError(VERSIONS, "Lost", f"A range of names was lost unread ({type(error).__name__})")
