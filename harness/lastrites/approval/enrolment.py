"""Edits a trust file, and keeps its comments and layout. Nothing is ever removed from it."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import tomlkit
from tomlkit.items import Comment, Table, Whitespace

from lastrites.approval.trust_file import load_trust
from lastrites.errors import UsageError
from lastrites.model.envelope import fingerprint
from lastrites.model.trust import Person, PersonKey, Role, Trust, Validity
from lastrites.records import utc_now

NEW_FILE = (
    "# Who may sign what. Keep retired keys here: old evidence is checked against them.\nformat = 1\n\n"
)


class Enrolment(NamedTuple):
    name: str
    roles: Sequence[Role]
    key: PersonKey


def enrol(path: Path, name: str, roles: Sequence[Role], key: PersonKey) -> None:
    """Adds the person if they are new, then whichever of the roles and the key they lack."""
    enrol_all(path, [Enrolment(name, roles, key)])


def enrol_all(path: Path, enrolments: Sequence[Enrolment]) -> None:
    """Makes every enrolment or, if one is refused, none."""
    with _editing(path) as (trust, document):
        held = [(person.name, key) for person in trust.people for key in person.keys]
        for name, roles, key in enrolments:
            if key.valid_from and key.valid_until and key.valid_from > key.valid_until:
                raise UsageError("the key's first day is after its last day")
            _add(document, name, roles, key, is_new=_is_new(held, name, key))
            held.append((name, key))


def _add(document: Any, name: str, roles: Sequence[Role], key: PersonKey, *, is_new: bool) -> None:
    people = document.setdefault("people", tomlkit.aot())
    entry = next((person for person in people if person["name"] == name), None)
    if entry is None:
        if not roles:
            hint = "Check the name, or give them a role."
            raise UsageError(f"{name!r} is new to the trust file, and needs a role", hint=hint)
        people.append({"name": name, "roles": list(dict.fromkeys(roles)), "keys": [_fields(key)]})
        return
    if ended := sorted(set(roles) & {*entry.get("roles_until", ()), *entry.get("roles_retired_at", ())}):
        hint = "To give it back, take it out of their `roles_until` and `roles_retired_at`."
        raise UsageError(f"the {ended[0]} role of {name!r} has been ended", hint=hint)
    entry["roles"].extend([role for role in dict.fromkeys(roles) if role not in entry["roles"]])
    if is_new:
        trailing = _take_trailing_comments(entry["keys"][-1]) if entry["keys"] else []
        entry["keys"].append(_fields(key))
        _put_back(entry["keys"][-1], trailing)


def retire(path: Path, name: str, last_day: date | None, fingerprint_start: str | None = None) -> list[str]:
    """Ends one key of a person, or all of them, after `last_day` or else at this moment.

    Returns the fingerprints of those that it changed.
    """
    with _editing(path) as (trust, document):
        index = _index_of(name, trust, path)
        chosen = [
            (key, entry)
            for key, entry in zip(trust.people[index].keys, document["people"][index]["keys"], strict=True)
            if fingerprint(key.material()).startswith((fingerprint_start or "").strip().lower())
        ]
        if fingerprint_start is not None and len(chosen) != 1:
            raise UsageError(f"{len(chosen)} keys of {name!r} have a fingerprint like {fingerprint_start!r}")
        changed = []
        for key, entry in chosen:
            if ending := _earlier_ending(key, last_day, document):
                trailing = _take_trailing_comments(entry)
                entry.update(ending)
                _put_back(entry, trailing)
                changed.append(fingerprint(key.material()))
        return changed


def end_role(path: Path, name: str, role: Role, last_day: date | None) -> Person:
    """Ends one of a person's roles, after `last_day` or else at this moment. Returns the person's entry."""
    with _editing(path) as (trust, document):
        person = trust.people[index := _index_of(name, trust, path)]
        if role not in person.roles:
            raise UsageError(f"{name!r} does not have the {role} role", hint="See `lastrites keys list`.")
        for field, end in _earlier_ending(person.span_of(role), last_day, document).items():
            table = "roles_until" if field == "valid_until" else "roles_retired_at"
            document["people"][index].setdefault(table, tomlkit.inline_table())[role] = end
    return load_trust(path).person(name)


def _earlier_ending(span: Validity, last_day: date | None, document: Any) -> dict[str, date]:
    """Returns the fields that bring the span's end forward, and raises the file's format if they need it."""
    now, until = utc_now(), span.valid_until or date.max
    if last_day:
        return {"valid_until": last_day} if last_day < until else {}
    if span.retired_at or until < now.date():
        return {}
    document["format"] = 2
    return {"valid_until": now.date(), "retired_at": now}


def _index_of(name: str, trust: Trust, path: Path) -> int:
    names = [person.name for person in trust.people]
    if name not in names:
        raise UsageError(f"{name!r} is not in {path}", hint="See `lastrites keys list`.")
    return names.index(name)


def _is_new(enrolled: Sequence[tuple[str, PersonKey]], name: str, key: PersonKey) -> bool:
    """Returns whether the key is not yet enrolled. Raises if it is, with another holder, use or dates."""
    ours = fingerprint(key.material())
    holders = [(holder, held) for holder, held in enrolled if fingerprint(held.material()) == ours]
    for holder, held in holders:
        if (holder, held.use, held.valid_from, held.valid_until) != (
            name,
            key.use,
            key.valid_from,
            key.valid_until,
        ):
            raise UsageError(
                f"this key is already enrolled, as a {held.use} key of {holder!r}",
                hint="A key has one holder, one use and one span of dates.",
            )
    return not holders


def _fields(key: PersonKey) -> dict[str, Any]:
    fields = msgspec.to_builtins(key, builtin_types=[date])
    return {**fields, "public_key": tomlkit.string(key.public_key, multiline=True)}


def _take_trailing_comments(table: object) -> list[Any]:
    """Removes and returns the comments at the end of a table.

    tomlkit counts the comment above the next entry as the end of this one.
    """
    body = table.value.body if isinstance(table, Table) else []
    taken: list[Any] = []
    while body and isinstance(body[-1][1], Comment | Whitespace):
        taken.insert(0, body.pop())
    return taken


def _put_back(table: object, trailing: list[Any]) -> None:
    if isinstance(table, Table):
        table.value.body.extend(trailing)


@contextmanager
def _editing(path: Path) -> Iterator[tuple[Trust, Any]]:
    """Yields the trust and its TOML document, and saves the document afterwards.

    The draft file is also the lock. It replaces the original only once it reads back as a trust file.
    """
    path = path.resolve()
    draft = path.with_name(f"{path.name}.draft")
    try:
        draft.touch(exist_ok=False)
    except FileExistsError as error:
        raise UsageError(
            f"{path} is being changed", hint=f"If nobody is changing it, delete {draft}."
        ) from error
    except OSError as error:
        raise UsageError(f"{path}: cannot be written: {error.strerror}") from error
    try:
        trust, text = Trust(1, ()), NEW_FILE
        if path.exists():
            trust, text = load_trust(path), path.read_text(encoding="utf-8-sig")
            shutil.copymode(path, draft)
        document = tomlkit.parse(text)
        yield trust, document
        draft.write_text(tomlkit.dumps(document), encoding="utf-8")
        load_trust(draft)
        draft.replace(path)
    except BaseException:
        draft.unlink()
        raise
