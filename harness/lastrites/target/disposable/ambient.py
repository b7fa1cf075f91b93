"""Clients that a team's own steps make for themselves are inside the fence, or can change nothing."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

from lastrites.target.ambient import credentials_withheld, refuse_at_import
from lastrites.target.aws import Aws
from lastrites.target.disposable.call_guard import HANDLERS, HARMLESS, CallGuard, call_name


class AmbientClients:
    """`boto3.client` becomes the target's. No fence reaches into a program, so those get no credentials."""

    def __init__(self, aws: Aws) -> None:
        self._session = aws.session
        self.fence: CallGuard | None = None

    @contextmanager
    def importing(self) -> Iterator[None]:
        """A client keeps the handlers that it was made with, so these stand in for the fence to come."""
        with ExitStack() as stack:
            for event in HANDLERS:
                relay = partial(self._relay, event)
                self._session.events.register(event, relay)
                stack.callback(self._session.events.unregister, event, relay)
            stack.enter_context(self.confined())
            yield

    def confined(self) -> AbstractContextManager[None]:
        return credentials_withheld(self._session, self._refuse_changes)

    def _relay(self, event: str, /, **details: Any) -> None:
        if self.fence is None:
            refuse_at_import(**details)
        HANDLERS[event](self.fence, **details)

    def _refuse_changes(self, model: Any, **_: object) -> None:
        if self.fence is None:
            refuse_at_import(model)
        if not HARMLESS.fullmatch(call := call_name(model)):
            self.fence.refuse(call, "it came from a session of the step's own, not from `target.aws`")
