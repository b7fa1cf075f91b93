"""The same looks before and after the shred, side by side."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from lastrites.evidence.history import History
from lastrites.model.observations import Observation, ProbeKind, ProbeResult
from lastrites.witness.verdict import transit_problems

PROBE_NAMES: dict[ProbeKind, str] = {
    "s3": "Read S3 objects",
    "rds": "Copy RDS snapshots",
    "envelope": "Unwrap a data key",
    "canary": "Decrypt a canary",
}


class ProbeTable(NamedTuple):
    columns: list[tuple[str, Observation]]
    rows: list[tuple[str, list[str]]]


def probe_table(history: History) -> ProbeTable | None:
    if history.baseline is None:
        return None
    columns = [("Before the shred", history.baseline)]
    if history.blocked:
        columns.append(("After the shred", history.blocked))
    if history.latest and history.latest is not history.blocked:
        columns.append(("Latest check" if history.blocked else "After the shred", history.latest))
    return ProbeTable(columns, list(_rows([observation for _, observation in columns])))


def _rows(looks: Sequence[Observation]) -> Iterator[tuple[str, list[str]]]:
    yield "State of the key", [_key_states(look) for look in looks]
    for kind, name in PROBE_NAMES.items():
        if any(probe.kind == kind for look in looks for probe in look.probes):
            yield name, [_answers(probe for probe in look.probes if probe.kind == kind) for look in looks]
    yield "Control, under a live key", [_answers(look.controls) for look in looks]
    yield "CloudTrail", ["—", *(_trail(look) for look in looks[1:])]
    yield "Search for survivors", [_findings(look) for look in looks]
    if before := looks[0].transit:
        doubts = (next(transit_problems(before, look.transit), None) for look in looks)
        words = {"transit-unchecked": "not checked", "transit-lost": "does not decrypt"}
        yield "Vault Transit key, retained", [words[doubt.code] if doubt else "decrypts" for doubt in doubts]


def _key_states(look: Observation) -> str:
    return _summed(
        key.state or ("unknown to KMS" if key.is_unknown_to_kms else f"not seen: {key.error}")
        for key in look.keys
    )


def _answers(probes: Iterable[ProbeResult]) -> str:
    words = {"read": "succeeds", "mismatch": "gives other bytes"}
    return _summed(words.get(probe.result, f"fails: {probe.error}") for probe in probes)


def _trail(look: Observation) -> str:
    if look.trail is None or look.trail.error:
        return "not read"
    names = ", ".join(dict.fromkeys(event.name for event in look.trail.events if event.error is None))
    return (names or "no events") + (" (from supplied files)" if look.trail.source == "supplied" else "")


def _findings(look: Observation) -> str:
    findings = [finding for finding in look.inventory.findings if finding.kind != "note"]
    kinds = Counter(finding.kind if finding.blocks else "declared" for finding in findings)
    return ", ".join(f"{count} {kind}" for kind, count in kinds.items()) or "none found"


def _summed(answers: Iterable[str]) -> str:
    counts = Counter(answers)
    total = counts.total()
    parts = (answer if total == 1 else f"{answer} ({count} of {total})" for answer, count in counts.items())
    return "; ".join(parts) or "not checked"
