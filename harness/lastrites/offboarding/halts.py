"""Shows an offboarding's halts to people, and works out whose halt `halt --lift` means."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from lastrites.controller.halt import UNNAMED, HaltedError, HaltRecord, HaltStore, standing_holders
from lastrites.errors import InvalidError, RefusedError, UnavailableError
from lastrites.offboarding.console import Console, Line
from lastrites.offboarding.shared_store import Note, SharedStore
from lastrites.text import format_time

NEEDS_A_NEW_REQUEST = (
    "Nothing was signed. Once no halt stands, the lead's next `offboard` makes a new request."
)


def read_halts(halts: HaltStore) -> list[HaltRecord]:
    """Returns every halt, past and present. Raises UnavailableError if the store cannot be read."""
    try:
        return halts.history()
    except RefusedError as error:
        raise UnavailableError(str(error)) from error


class HaltsOnScreen:
    """The halts as an approver is shown them, before they sign."""

    def __init__(self, console: Console, store: SharedStore, halts: HaltStore) -> None:
        self._console, self._store, self._halts = console, store, halts
        self._shown: list[HaltRecord] = []

    def show_and_require_clear(self) -> None:
        self._shown = read_halts(self._halts)
        self._console.show(*_describe(self._shown, self._store))
        if holders := standing_holders(self._shown):
            raise UnavailableError(str(HaltedError(holders)), hint=NEEDS_A_NEW_REQUEST)

    def require_none_since(self) -> None:
        """Raises if a halt came while the approver was reading, even one that has been lifted."""
        if read_halts(self._halts) != self._shown:
            self.show_and_require_clear()
            raise UnavailableError("a halt has voided this request", hint=NEEDS_A_NEW_REQUEST)


def _describe(history: Sequence[HaltRecord], store: SharedStore) -> Iterator[Line]:
    for note in _only_noted(history, store):
        yield Line(f"Halt        {note.person or UNNAMED}, noted {format_time(note.at)}: {note.text}")
    for halt in history:
        placed = f"Halt        {halt.holder}, placed {format_time(halt.at)}"
        why = f": {halt.reason}" if halt.reason else ""
        if halt.lifted_at:
            by = f" by {halt.lifted_by}" if halt.lifted_by else ""
            yield Line(f"{placed}, lifted {format_time(halt.lifted_at)}{by}{why}")
        else:
            yield Line(f"{placed}, STANDS{why}", "danger")


def holder_to_lift(
    history: Sequence[HaltRecord], store: SharedStore, person: str | None, caller: str | None
) -> str | None:
    """Returns the holder whose halt this person may be taken to mean, or None if that is not plain."""
    standing = [halt for halt in history if not halt.lifted_at]

    def holds(holder: str) -> bool:
        return any(halt.is_held_by(holder) for halt in standing)

    if person:
        if holds(person):
            return person
        noted = _only_noted(history, store) if holds(UNNAMED) else []
        return UNNAMED if noted and (noted[-1].person or "").casefold() == person.casefold() else None
    if caller and holds(caller):
        return caller
    if len(holders := standing_holders(standing)) != 1:
        return None
    # People may share credentials, so a name is the caller's own only if they have never used another.
    names = {halt.holder.casefold() for halt in history if caller and halt.caller == caller}
    return holders[0] if holds(UNNAMED) or names == {holders[0].casefold()} else None


def _only_noted(history: Sequence[HaltRecord], store: SharedStore) -> list[Note]:
    """Returns the notes of the halts that 0.1.0 placed, since nothing else has their names and reasons."""
    recorded, notes = {(halt.holder, halt.reason) for halt in history}, []
    for name in store.note_names():
        with suppress(InvalidError):
            note = store.note(name)
            if note and note.step == "halt" and (note.person or UNNAMED, note.text) not in recorded:
                notes.append(note)
    return notes
