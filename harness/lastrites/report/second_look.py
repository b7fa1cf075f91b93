"""What the officer sees with credentials of their own, set against what the bundle says."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from lastrites.errors import UsageError
from lastrites.evidence.statement_rules import SHREDDED
from lastrites.evidence.verify import Verified
from lastrites.model.observations import KeyStatus, Observation, ProbeResult
from lastrites.report.wording import shreds_of
from lastrites.text import format_time

if TYPE_CHECKING:
    from lastrites.target.aws import Aws


class SecondLook(NamedTuple):
    """The default is no look at all."""

    caller: str | None = None
    keys: tuple[KeyStatus, ...] = ()
    probes: tuple[ProbeResult, ...] = ()  # of the tenant's keys, then of the control
    confirms: bool = False
    contradicts: bool = False

    @property
    def basis(self) -> Literal["witnessed", "reviewed"]:
        return "witnessed" if self.confirms else "reviewed"

    def describe(self) -> Iterator[str]:
        yield f"As {self.caller}, you see:"
        for key in self.keys:
            due = f", due {format_time(key.deletion_date)}" if key.deletion_date else ""
            yield f"  {key.arn}: {key.state or key.error}{due}"
        for probe in self.probes:
            whose = "canary" if probe.key_arn in {key.arn for key in self.keys} else "control"
            yield f"  the {whose} under {probe.key_arn}: {probe.error or 'decrypts'}"
        if self.contradicts:
            yield "That CONTRADICTS the bundle. You can only reject it."
        else:
            yield (
                "That confirms the bundle."
                if self.confirms
                else "That neither confirms nor contradicts the bundle."
            )


def take_second_look(aws: "Aws", bundle: Verified) -> SecondLook:
    from lastrites.target.account import is_aws_itself
    from lastrites.witness.recheck import recheck

    claims = [
        (facts.baseline, facts.latest)
        for facts in shreds_of(bundle)
        if facts.case.observed in SHREDDED and facts.baseline and facts.latest
    ]
    hint = "Leave out --witness and --profile, to co-sign as having reviewed it."
    if not claims:
        raise UsageError("the bundle claims no shred, so there is nothing to witness", hint=hint)
    if bundle.statement.predicate.target.kind == "sandbox":
        raise UsageError("this run's sandbox has ended, so there is nothing to witness", hint=hint)
    if not bundle.statement.predicate.rehearsal and not is_aws_itself(aws):
        hint = "Unset AWS_ENDPOINT_URL, and any `endpoint_url` in the profile."
        raise UsageError("a real shred can be witnessed only at AWS's own endpoints", hint=hint)
    looks = [(recheck(aws, baseline), latest) for baseline, latest in claims]
    contradicts = any(seen.contradicts or _came_back(seen.keys, latest) for seen, latest in looks)
    return SecondLook(
        caller=looks[0][0].caller,
        keys=tuple(key for seen, _ in looks for key in seen.keys),
        probes=tuple(probe for seen, _ in looks for probe in (*seen.probes, *seen.controls)),
        confirms=not contradicts and all(seen.confirms for seen, _ in looks),
        contradicts=contradicts,
    )


def _came_back(keys: tuple[KeyStatus, ...], recorded: Observation) -> bool:
    """A key that was recorded as deleted is there, or its date has moved, which takes a cancellation."""
    return any(
        then.is_unknown_to_kms or (then.deletion_date is not None and then.deletion_date != now.deletion_date)
        for now in keys
        for then in recorded.keys
        if now.arn == then.arn and now.state
    )
