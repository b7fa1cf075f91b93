"""Renders a drafted tenant's file, with what the inventory found in its comments. No I/O but the template."""

import json
from collections.abc import Iterator, Sequence

from lastrites.config.offboarding import TenantFile
from lastrites.config.reading import FILL_IN
from lastrites.inventory import Inventory
from lastrites.model.observations import Finding
from lastrites.setup.starter import render
from lastrites.setup.tenant_draft import all_the_tenants
from lastrites.text import printable

MAX_LINES = 30  # of one heading
HEADINGS = {
    "survivor": "Survivors, which the shred would leave readable. Delete each, or move it under the keys",
    "collateral": "Under the keys, but not known to be the tenant's. The shred would make it unreadable.\n"
    "# Add it to the scope only if it is the tenant's, and otherwise move it to another key",
    "unread": "Not read, so this draft may be incomplete",
    "other-tenant-key": "Other keys that are tagged as the tenant's. Add to `key` those that are to go too",
    "sibling": "Replicas, which are shredded with their keys",
}


def tenant_text(file: TenantFile, found: Inventory | None) -> str:
    """Returns the file's TOML. Every text in it passes through `_quoted` or `_comment`."""
    values = {"tenant": file.tenant, "evidence": file.evidence, "fill_in": FILL_IN, "quoted": _quoted}
    return render("tenant.toml.j2", values | {"found": list(_found(found)) if found else []})


def findings_by_heading(found: Inventory) -> dict[str, list[Finding]]:
    return {name: [each for each in found.findings if name in (each.kind, each.code)] for name in HEADINGS}


def _found(found: Inventory) -> Iterator[str]:
    whole = {each.id: each for each in all_the_tenants(found)}
    yield from _comment("The tenant's", [f"{each.arn} ({each.kind})" for each in whole.values()])
    yield from _comment(
        "Found by the tenant's tag or as a copy, but all or part of it is another's, or of an unknown owner",
        [f"{each.arn} ({each.kind})" for each in found.items if each.id not in whole],
    )
    for name, findings in findings_by_heading(found).items():
        # Never `objects`: everyone gets a copy of this file, and an object's name can be personal data.
        yield from _comment(
            HEADINGS[name], [f"{each.resource} [{each.code}] {each.what}" for each in findings]
        )


def _comment(heading: str, lines: Sequence[str]) -> Iterator[str]:
    if lines:
        yield f"#\n# {heading}:"
        yield from (f"#   {printable(line)}" for line in lines[:MAX_LINES])
    if len(lines) > MAX_LINES:
        yield f"#   and {len(lines) - MAX_LINES:,} more, which `lastrites offboard` lists"


def _quoted(text: str) -> str:
    """Returns a TOML string. JSON's escapes are TOML's, except that JSON leaves DEL as it is."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
