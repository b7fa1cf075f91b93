"""Sends many HEADs at once from one thread, with libcurl, and slows down when S3 asks."""

import random
import re
import selectors
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from time import sleep
from typing import Any

import pycurl

from lastrites.inventory.s3.request_template import Route
from lastrites.inventory.s3.shards import Entry

FIRST_WINDOW, WIDEST_WINDOW = 32, 128  # requests in flight
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 20.0
# A HEAD's error has no body, so SlowDown shows only as 503.
PASSING_TROUBLE = {"429", "500", "502", "503", "504", "NoAnswer"}
AMZ_HEADER = re.compile(r"\nx-amz-([\w-]+):[ \t]*([^\r\n]*)", re.IGNORECASE)
EVENTS = {
    pycurl.POLL_IN: selectors.EVENT_READ,
    pycurl.POLL_OUT: selectors.EVENT_WRITE,
    pycurl.POLL_INOUT: selectors.EVENT_READ | selectors.EVENT_WRITE,
}

Answer = dict[str, str] | str  # a success's `x-amz-` headers, or else the error's code


class Wire:
    """Not for two threads at once."""

    def __init__(self) -> None:
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, WIDEST_WINDOW)
        self._sockets = selectors.DefaultSelector()
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, partial(_watch, self._sockets))
        self._idle: list[Any] = []
        self._flying: dict[Any, int] = {}  # each with the place of its answer
        self._window = float(FIRST_WINDOW)

    def head_all(self, route: Route, entries: Sequence[Entry]) -> list[Answer]:
        """Gives up on what is left once as many rounds in a row as boto3 has attempts got no answer."""
        while self._flying:  # left by a call that raised, and not to be taken for these entries' answers
            self._multi.remove_handle(self._flying.popitem()[0])
        answers: list[Answer] = ["NoAnswer"] * len(entries)
        waiting = deque(range(len(entries)))
        fruitless = 0
        while True:
            before = len(waiting)
            trouble = self._round(route, entries, waiting, answers)
            if not waiting:
                return answers
            fruitless = 1 if len(waiting) < before else fruitless + 1
            if fruitless >= route.attempts and len(waiting) == before:
                for index in waiting:
                    answers[index] = trouble
                return answers
            self._window = max(self._window / 2, 1)
            sleep(random.uniform(0.5, 1) * min(FIRST_PAUSE * 4 ** (fruitless - 1), LONGEST_PAUSE))

    def _round(
        self, route: Route, entries: Sequence[Entry], waiting: deque[int], answers: list[Answer]
    ) -> str:
        """Sends until all are answered, or until one has to be sent again. That one goes to the back."""
        trouble = ""
        while self._flying or (waiting and not trouble):
            if not trouble and (room := min(len(waiting), int(self._window) - len(self._flying))) > 0:
                signer = route.signer()
                for index in [waiting.popleft() for _ in range(room)]:
                    self._launch(route, index, *route.request(signer, entries[index]))
            for index, answer in self._landed():
                if isinstance(answer, str) and answer in PASSING_TROUBLE:
                    trouble = answer
                    waiting.append(index)
                else:
                    answers[index] = answer
                    self._window = min(self._window + 1 / self._window, WIDEST_WINDOW)
        return trouble

    def _launch(self, route: Route, index: int, url: str, headers: list[bytes]) -> None:
        curl = self._idle.pop() if self._idle else _new_handle()
        if curl.route is not route:
            for option, value in route.options.items():
                curl.setopt(option, value)
            curl.route = route
        curl.setopt(pycurl.URL, url)
        curl.setopt(pycurl.HTTPHEADER, headers)
        self._multi.add_handle(curl)
        self._flying[curl] = index

    def _landed(self) -> Iterator[tuple[int, Answer]]:
        due = self._multi.timeout() / 1000
        for key, _ in self._sockets.select(due if 0 <= due < 1 else 1):
            self._multi.socket_action(key.fd, 0)
        self._multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)
        _, done, failed = self._multi.info_read()
        landed: list[tuple[Any, int, str]] = [*((each, 0, "") for each in done), *failed]
        for curl, error, _ in landed:
            self._multi.remove_handle(curl)
            self._idle.append(curl)
            yield self._flying.pop(curl), _answer(curl, error)


def _watch(sockets: selectors.BaseSelector, wanted: int, socket: int, *_: object) -> None:
    """libcurl's own wait is a `select`, which goes through every connection and takes only 1,024 files."""
    if socket in sockets.get_map():
        sockets.unregister(socket)
    if events := EVENTS.get(wanted):
        sockets.register(socket, events)


def _new_handle() -> Any:
    curl: Any = pycurl.Curl()
    curl.route, curl.received = None, bytearray()
    curl.setopt(pycurl.HEADERFUNCTION, curl.received.extend)
    return curl


def _answer(curl: Any, error: int) -> Answer:
    received = curl.received.decode("latin-1")
    curl.received.clear()
    if error == pycurl.E_PEER_FAILED_VERIFICATION:
        return "SSLError"
    # libcurl counts it a success if the connection closes between two headers.
    if error or not received.endswith("\r\n\r\n"):
        return "NoAnswer"
    if (status := curl.getinfo(pycurl.RESPONSE_CODE)) != 200:
        return str(status)
    own = received.rsplit("\r\n\r\n", 2)[-2]  # a proxy's answer to CONNECT may come before it
    return {name.lower(): value for name, value in AMZ_HEADER.findall(own)}
