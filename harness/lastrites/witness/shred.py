"""The witness to one tenant's shred: the same probes before and after, and everything a verdict needs."""

import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

import msgspec

from lastrites.atomic_write import write_atomically
from lastrites.inventory import Inventory, take_inventory
from lastrites.model.observations import (
    Canary,
    KeyCheck,
    Observation,
    ProbeResult,
    Scheduling,
    Trail,
    TrailEvent,
    TransitKeyStatus,
)
from lastrites.model.scope import Scope
from lastrites.model.tenant import Tenant
from lastrites.model.values import bucket_of
from lastrites.records import Record
from lastrites.target.aws import Aws
from lastrites.target.base import VaultAccess
from lastrites.witness.keys import caller_and_time, describe_keys, make_canary
from lastrites.witness.probes import OBJECT_BYTES_READ, AnyProbe, CanaryProbe, ObjectProbe, SnapshotProbe
from lastrites.witness.trail import look_up
from lastrites.witness.trail_files import extended
from lastrites.witness.transit import describe_transit_key
from lastrites.witness.verdict import REVERSALS, refused_so_far, settles_copies, signs_of_reversal

SPREADING = timedelta(days=1)
SNAPSHOTS_PROBED = 2  # each probe copies a whole snapshot


class PollPolicy(Record):
    """KMS is eventually consistent: a change takes seconds to spread, and sometimes minutes."""

    deadline_seconds: float = 600
    interval_seconds: float = 2
    failures_in_a_row: int = 3

    @classmethod
    def of(cls, seconds: float) -> "PollPolicy":
        return cls(seconds, min(seconds / 120, 5))


class ProbeSet(Record):
    """What it takes to repeat the baseline's probes. It names objects, so it stays out of the bundle."""

    format: Literal[1]
    probes: tuple[AnyProbe, ...] = ()
    controls: tuple[AnyProbe, ...] = ()
    transit_ciphertext: str | None = None
    resources: tuple[str, ...] = ()  # once seen in scope: they may since be gone, and their copies count
    buckets: tuple[str, ...] = ()  # those that the last look found, which stay in scope if they lose a tag
    scope: Scope | None = None  # that they were seen in


@dataclass(frozen=True)
class Witness:
    aws: Aws
    vault: VaultAccess | None
    tenant: Tenant
    blind: Callable[[str], str]
    probe_set_path: Path
    patience: PollPolicy = field(default_factory=PollPolicy)
    protected: Mapping[str, str] = field(default_factory=dict)  # buckets that must not die with the key

    def inventory(self, occasion: str, *looks: Observation, copies_settled: bool = False) -> Inventory:
        """What the earlier `looks` found in scope stays in it."""
        tenant, kit = self.tenant, self._kit()
        to = tenant.export and tenant.export.to
        export = {f"{to.bucket}/{to.prefix}".rstrip("/"): "the customer's export"} if to else {}
        return take_inventory(
            self.aws,
            tenant.key_arn,
            tenant.scope,
            exceptions=tenant.exceptions,
            siblings=[arn for look in looks for arn in look.inventory.key_arns[1:]],
            protected={**self.protected, **export},
            earlier=_union(kit.resources, *(look.resources for look in looks)),
            kept_buckets=_union(kit.buckets, *(look.buckets for look in looks)),
            copies_settled=copies_settled,
            listing=self.probe_set_path.with_suffix(f".{occasion}.listing.gz"),
        )

    def check_key(self, since: datetime | None = None) -> KeyCheck:
        _, now = caller_and_time(self.aws)
        arns = (self.tenant.key_arn,)
        trail = look_up(self.aws, arns, ("ScheduleKeyDeletion", "DisableKey"), since or now, now)
        return KeyCheck(now, describe_keys(self.aws, arns), trail)

    def baseline(self, planted: Iterable[AnyProbe] = (), earlier: Observation | None = None) -> Observation:
        """`planted` probes know what was written; `earlier` is the latest survey."""
        caller, now = caller_and_time(self.aws)
        old = self._kit_for_this_scope()
        for probe in old.probes:
            if isinstance(probe, SnapshotProbe):  # a run that was killed may have left its copy
                probe.remove_copy(self.aws)
        inventory = self.inventory("baseline")
        summary = inventory.summary(self.blind)
        canaries = self._canaries(summary.key_arns, earlier)
        transit, ciphertext = self._describe_transit_key(old.transit_ciphertext if earlier else None)
        seen = _union(old.resources, inventory.resources)
        chosen, buckets = self._choose_probes(inventory, tuple(planted)), _buckets(inventory)
        kit = self._keep(
            ProbeSet(1, chosen, self._control_probes(), ciphertext, seen, buckets, self.tenant.scope)
        )
        probes, controls = _with_canaries(kit, canaries)
        return Observation(
            at=now,
            caller=caller,
            keys=describe_keys(self.aws, summary.key_arns),
            inventory=summary,
            probes=self._run(probes),
            controls=self._run(controls),
            sampling=_sampling(inventory, kit),
            deleted=self._deleted_since(earlier, inventory) if earlier else {},
            canaries=canaries,
            transit=transit,
            resources=seen,
            buckets=buckets,
            gone=tuple(sorted({*seen} - {*inventory.resources})),
        )

    def scheduling(self, key_arns: Sequence[str], began_at: datetime, *, wait: bool = True) -> Scheduling:
        deadline = time.monotonic() + (self.patience.deadline_seconds if wait else 0)
        while True:
            keys = describe_keys(self.aws, key_arns)
            if all(key.is_scheduled for key in keys) or time.monotonic() >= deadline:
                return Scheduling(began_at, keys)
            time.sleep(self.patience.interval_seconds)

    def observe(
        self,
        baseline: Observation,
        scheduling: Scheduling | None,
        previous: Observation | None,
        supplied: Sequence[TrailEvent] = (),
    ) -> Observation:
        """`previous` is the last look at this shred. `supplied` events add to CloudTrail's 90 days."""
        kit = self._kit()
        probes, controls = _with_canaries(kit, baseline.canaries)
        fresh = self.aws.fresh()
        caller, now = caller_and_time(self.aws)
        results = self._settle([p for p in probes if p.KIND != "rds"], fresh, self._patience(scheduling, now))
        results += self._run([p for p in probes if p.KIND == "rds"])
        last = previous or baseline
        settled = previous is not None and settles_copies(previous)
        inventory = self.inventory("after", baseline, last, copies_settled=settled)
        summary = inventory.summary(self.blind)
        arns = tuple(dict.fromkeys((*baseline.inventory.key_arns, *summary.key_arns)))
        keys = describe_keys(self.aws, arns)
        since = scheduling.began_at if scheduling else baseline.at
        names = ("ScheduleKeyDeletion", *REVERSALS, "DeleteKey")
        trail = look_up(self.aws, arns, names, min(baseline.at, since), now)
        can_check_transit = self.vault is not None and kit.transit_ciphertext is not None
        return Observation(
            at=now,
            caller=caller,
            keys=keys,
            inventory=summary,
            probes=results,
            controls=self._run(controls, fresh),
            sampling=baseline.sampling,
            transit=self.transit() if can_check_transit else None,
            trail=extended(trail, [e for e in supplied if e.name in names], arns, since)
            if supplied
            else _or_closed_earlier(trail, since, previous),
            resources=_union(last.resources, inventory.resources),
            buckets=_union(last.buckets, _buckets(inventory)),
            gone=tuple(sorted({*last.resources} - {*inventory.resources})),
            reversals=tuple(dict.fromkeys(signs_of_reversal(scheduling, previous))) if previous else (),
            refused=refused_so_far(previous) if previous else (),
            copies_settled=settled,
        )

    def transit(self) -> TransitKeyStatus | None:
        """An empty ciphertext fails to decrypt, where none at all would start a new round trip."""
        return self._describe_transit_key(self._kit().transit_ciphertext or "")[0]

    def _describe_transit_key(self, ciphertext: str | None) -> tuple[TransitKeyStatus | None, str | None]:
        if (key := self.tenant.transit) is None:
            return None, None
        if self.vault is None:
            return TransitKeyStatus(
                key.address, {}, False, error="no Vault is configured", unreachable=True
            ), None
        return describe_transit_key(self.vault.client(), key, ciphertext)

    def _kit(self) -> ProbeSet:
        """Once the private folder is deleted, only the canaries can be probed, and the verdict says so."""
        return (
            msgspec.json.decode(self.probe_set_path.read_bytes(), type=ProbeSet)
            if self.probe_set_path.exists()
            else ProbeSet(1)
        )

    def _keep(self, kit: ProbeSet) -> ProbeSet:
        write_atomically(
            self.probe_set_path, msgspec.json.encode(kit), scratch=self.probe_set_path.parent, mode=0o600
        )
        return kit

    def _kit_for_this_scope(self) -> ProbeSet:
        """Too wide a scope may have taken in a neighbour's things, so what it still claims is let go."""
        kit = self._kit()
        if kit.scope is None or kit.scope == self.tenant.scope:
            return kit
        claimed = take_inventory(self.aws, self.tenant.key_arn, kit.scope)
        resources = tuple(sorted({*kit.resources} - {*claimed.resources}))
        buckets = tuple(sorted({*kit.buckets} - {*_buckets(claimed)}))
        kept = msgspec.structs.replace(kit, resources=resources, buckets=buckets, scope=self.tenant.scope)
        return self._keep(kept)

    def _deleted_since(self, survey: Observation, now: Inventory) -> dict[str, int]:
        """Counted in the survey's scope, since what has only left the scope is not deleted."""
        if (scope := survey.inventory.scope) != now.scope:
            now = take_inventory(
                self.aws, self.tenant.key_arn, scope, earlier=survey.resources, kept_buckets=survey.buckets
            )
        return dict(Counter(survey.inventory.covered) + Counter(survey.deleted) - Counter(now.covered))

    def _canaries(self, key_arns: Sequence[str], earlier: Observation | None) -> tuple[Canary, ...]:
        saved = {canary.key_arn: canary for canary in earlier.canaries} if earlier else {}
        ours = (saved.get(arn) or make_canary(self.aws, arn) for arn in key_arns)
        return (*ours, make_canary(self.aws, self.tenant.control.key_arn, control=True))

    def _choose_probes(self, inventory: Inventory, planted: tuple[AnyProbe, ...]) -> tuple[AnyProbe, ...]:
        known = {(probe.bucket, probe.name) for probe in planted if isinstance(probe, ObjectProbe)}
        objects = (
            ObjectProbe.of(found.key_arn, found.bucket, found.name, found.version_id).expecting_what_it_holds(
                self.aws
            )
            for found in inventory.objects
            if (found.bucket, found.name) not in known
        )
        snapshots = (
            SnapshotProbe(found.key_arn, found.arn, found.cluster, f"lastrites-probe-{secrets.token_hex(8)}")
            for found in inventory.snapshots[:SNAPSHOTS_PROBED]
        )
        return (*planted, *objects, *snapshots)

    def _control_probes(self) -> tuple[AnyProbe, ...]:
        control = self.tenant.control
        if not (control.bucket and control.object):
            return ()
        return (
            ObjectProbe.of(control.key_arn, control.bucket, control.object).expecting_what_it_holds(self.aws),
        )

    def _run(self, probes: Sequence[AnyProbe], fresh: Aws | None = None) -> tuple[ProbeResult, ...]:
        """S3 caches a Bucket Key for each session, so one that has read before may go on reading."""
        results = [probe.run(self.aws, self.blind) for probe in probes]
        if fresh:
            results += [probe.run(fresh, self.blind, "fresh") for probe in probes if probe.KIND == "s3"]
        return tuple(results)

    def _patience(self, scheduling: Scheduling | None, now: datetime) -> PollPolicy:
        """Only a deletion that was scheduled a short while ago is worth waiting for."""
        if (
            scheduling
            and all(key.is_scheduled for key in scheduling.keys)
            and now - scheduling.began_at < SPREADING
        ):
            return self.patience
        return PollPolicy(0, 0, self.patience.failures_in_a_row)

    def _settle(
        self, probes: Sequence[AnyProbe], fresh: Aws, patience: PollPolicy
    ) -> tuple[ProbeResult, ...]:
        """Returns the last of several failing rounds in a row or, past the deadline, a round that read."""
        deadline = time.monotonic() + patience.deadline_seconds
        failures = 0
        while True:
            results = self._run(probes, fresh)
            failures = failures + 1 if all(result.result == "error" for result in results) else 0
            if failures >= patience.failures_in_a_row or (not failures and time.monotonic() >= deadline):
                return results
            time.sleep(patience.interval_seconds)


def _or_closed_earlier(trail: Trail, since: datetime, previous: Observation | None) -> Trail:
    """Nothing can happen to a deleted key, so a trail that was read after that outlasts the 90 days."""
    closed = previous.trail if previous and all(key.is_unknown_to_kms for key in previous.keys) else None
    return (
        closed if closed and not closed.error and closed.covers_from <= since < trail.covers_from else trail
    )


def _union(*groups: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set().union(*groups)))


def _buckets(inventory: Inventory) -> tuple[str, ...]:
    return tuple(name for arn in inventory.resources if (name := bucket_of(arn)))


def _with_canaries(kit: ProbeSet, canaries: Sequence[Canary]) -> tuple[list[AnyProbe], list[AnyProbe]]:
    probes: list[AnyProbe] = [CanaryProbe.of(canary) for canary in canaries if not canary.control]
    controls: list[AnyProbe] = [CanaryProbe.of(canary) for canary in canaries if canary.control]
    return [*probes, *kit.probes], [*controls, *kit.controls]


def _sampling(inventory: Inventory, kit: ProbeSet) -> str:
    text = f"{inventory.sampling.rstrip('.')}. The first {OBJECT_BYTES_READ // 1024} KiB of each is compared."
    if inventory.snapshots:
        copied = sum(probe.KIND == "rds" for probe in kit.probes)
        text += f" RDS snapshots probed by a copy: {copied} of {len(inventory.snapshots)}."
    return text
