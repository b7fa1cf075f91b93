"""Gets the readable names of blinded exceptions to `confirm` and to the people who review them."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from lastrites.errors import InvalidError
from lastrites.evidence.layout import private_folder
from lastrites.evidence.run import Run
from lastrites.inventory import Inventory
from lastrites.model.blinded_exceptions import blinded_resource, is_blinded, readable_resources
from lastrites.model.salted import SaltedText
from lastrites.model.scope import DeclaredException

log = logging.getLogger(__name__)

NAMES = "exception-names.json"


def save_names(run: Run, names: Sequence[SaltedText]) -> None:
    if names:
        run.write_private(NAMES, msgspec.json.encode(names))


def load_names(bundle: Path) -> tuple[SaltedText, ...]:
    """Returns the names in the bundle's private folder, or none if they cannot be had."""
    path = private_folder(bundle.resolve()) / NAMES
    try:
        return msgspec.json.decode(path.read_bytes(), type=tuple[SaltedText, ...]) if path.exists() else ()
    except (OSError, ValueError) as error:
        log.warning("Going on without %s, which cannot be read: %s", path, error)
        return ()


def names_of(exceptions: Iterable[DeclaredException], names: Iterable[SaltedText]) -> tuple[SaltedText, ...]:
    """Returns those of the names that belong to these exceptions."""
    resources = {each.resource for each in exceptions}
    return tuple(name for name in names if blinded_resource(name) in resources)


def readable_exceptions(
    exceptions: Iterable[DeclaredException], names: Iterable[SaltedText]
) -> list[DeclaredException]:
    """Returns the exceptions as they were declared. Raises InvalidError if one has no name that fits it."""
    readable, shown = readable_resources(names), []
    for each in exceptions:
        if is_blinded(each.resource) and each.resource not in readable:
            raise InvalidError(
                f"the name that came for review is not that of the exception for {each.resource}",
                hint="Nothing was signed.",
            )
        shown.append(replace(each, resource=readable.get(each.resource, each.resource)))
    return shown


def readable_inventory(inventory: Inventory, names: Iterable[SaltedText]) -> Inventory:
    """Returns the inventory with its exceptions as they were declared, for a terminal only."""
    readable = readable_resources(names)
    return dataclasses.replace(
        inventory,
        exceptions=tuple(
            replace(e, resource=readable.get(e.resource, e.resource)) for e in inventory.exceptions
        ),
        findings=tuple(replace(f, resource=readable.get(f.resource, f.resource)) for f in inventory.findings),
    )
