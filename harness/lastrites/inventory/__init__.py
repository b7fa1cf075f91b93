"""What of the tenant's would survive a shred of this key, and what else would die with it?

It only reads. Whatever AWS refuses or fails to answer becomes an `unread` finding, never an exception.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import MappingProxyType
from typing import get_args

from lastrites.inventory import account
from lastrites.inventory.calls import Reader
from lastrites.inventory.codes import finding
from lastrites.inventory.exemptions import ExemptionMatcher
from lastrites.inventory.key import read_key
from lastrites.inventory.resources import (
    Holding,
    Keys,
    has_name,
    has_tags,
    identity,
    is_covered,
    judge_inside,
    judge_outside,
    possible_copies,
    split_by_scope,
)
from lastrites.inventory.result import Inventory, Snapshot
from lastrites.inventory.s3.buckets import WHOLE, Bucket, choose_buckets, open_bucket
from lastrites.inventory.s3.checkpoint import open_checkpoint
from lastrites.inventory.s3.cluster import join_cluster
from lastrites.inventory.s3.contents import Contents
from lastrites.inventory.s3.listing import open_listing
from lastrites.inventory.s3.objects import Groups, ObjectVersion
from lastrites.inventory.s3.version_scan import VersionSweep
from lastrites.inventory.s3.versions import Inspector
from lastrites.inventory.scan import Scan, region_of
from lastrites.model.observations import Finding, FindingKind
from lastrites.model.scope import DeclaredException, Scope
from lastrites.target.aws import Aws

__all__ = ["Inventory", "ObjectVersion", "Snapshot", "take_inventory"]

THREADS = 32


def take_inventory(
    aws: Aws,
    key_arn: str,
    scope: Scope,
    *,
    exceptions: Sequence[DeclaredException] = (),
    siblings: Sequence[str] = (),
    protected: Mapping[str, str] = MappingProxyType({}),
    listing: Path | None = None,
    earlier: Sequence[str] = (),
    kept_buckets: Sequence[str] = (),
    copies_settled: bool = False,
    standalone: bool = False,
    checkpoint: Path | None = None,
    resume: bool = False,
    scheduler: str | None = None,
) -> Inventory:
    """
    `siblings`: multi-Region siblings known from a baseline, since the key may be gone by now.
    `protected`: `BUCKET` or `BUCKET/PREFIX`, and in words what it holds that must outlive the key.
    `listing`: where to write every object version in scope, with readable names.
    `earlier`: the `resources` of an earlier inventory. They may be gone, and their copies stay in scope.
    `kept_buckets`: names that this same scope took in before. Removing a tag does not hide one.
    `copies_settled`: versions under the key were paired since it was blocked, and so need no pair now.
    `standalone`: no baseline stands behind this, so a key or bucket that is missing may be a typing error.
    `checkpoint`: a new file to save the objects' scan in as it goes or, with `resume`, one to go on from.
    `scheduler`: the address of a Dask cluster to read the objects on.
    """
    excuses = ExemptionMatcher(exceptions)
    groups = Groups(excuses)
    subject = (key_arn, scope, excuses.declared, sorted(protected))
    with (
        join_cluster(scheduler, aws, key_arn) as cluster,
        open_listing(listing) as record,
        open_checkpoint(checkpoint, aws, subject, resume=resume) as saved,
        ThreadPoolExecutor(THREADS) as pool,
    ):
        scan = Scan(Reader(aws), pool, key_arn, scope)
        key = read_key(scan, siblings, must_exist=standalone)
        after_shred = key.shredded and not standalone
        wide = bool(scope.tags or scope.name_prefixes or not scope.buckets)
        regions = account.choose_regions(scan) if wide else ()
        account.find_tagged(scan, regions)
        chosen = dict.fromkeys(kept_buckets, WHOLE) | choose_buckets(scan, key.keys, wide=wide)
        buckets = _open_buckets(scan, chosen, earlier, after_shred=after_shred)
        holdings = _judge_holdings(scan, key.keys, regions, [*earlier, *(each.arn for each in buckets)])
        sweep = VersionSweep(Inspector(scan.read), pool, saved, cluster)
        contents = Contents(scan, sweep, key.keys, buckets, protected, groups, record, copies_settled)
        contents.read(standalone=standalone)
        if saved:
            scan.findings += saved.notes(key_arn)
            saved.is_spent = all(each.code != "unread" for each in (*scan.findings, *groups.findings()))

    if not wide:
        scan.report("not-scanned", key_arn, "The scope is buckets alone, so no other service was scanned.")
        regions = tuple(sorted({*map(region_of, key.keys.arns), *(each.region for each in buckets)} - {""}))
    if not (contents.seen or after_shred or earlier or any(each.keys is not None for each in holdings)):
        scan.report("empty-scope", key_arn, "No data was found in the scope.")
    elif not (after_shred or earlier):
        scan.findings += _idle_parts(scan, buckets, holdings)
    covered = {each.arn: each for each in holdings if is_covered(each, key.keys)}.values()
    counts = Counter(each.kind for each in covered) + Counter({"S3 object version": contents.covered})
    findings = [*map(excuses.applied_to, _unless_unscoped(scan)), *groups.findings(), *excuses.unused()]
    return Inventory(
        key_arns=key.keys.arns,
        scope=scope,
        regions=regions,
        exceptions=excuses.declared,
        covered=dict(sorted(counts.items())),
        findings=tuple(sorted(set(findings), key=_gravest_first)),
        resources=tuple(sorted({*(each.arn for each in buckets), *(each.arn for each in holdings)})),
        objects=contents.sample.chosen(),
        sampling=contents.sample.describe_aws_error(contents.covered),
        snapshots=tuple(_snapshots(holdings, key.keys)),
        rule_ends=tuple(sorted(contents.rule_ends)),
        replicated=dict(sorted(contents.replicated.items())),
    )


def _open_buckets(
    scan: Scan, prefixes: Mapping[str, tuple[str, ...]], earlier: Sequence[str], *, after_shred: bool
) -> list[Bucket]:
    def open_one(chosen: tuple[str, tuple[str, ...]]) -> Bucket | None:
        return open_bucket(scan, *chosen, may_be_gone=after_shred or scan.bucket_arn(chosen[0]) in earlier)

    return list(filter(None, scan.at_once(open_one, prefixes.items())))


def _judge_holdings(
    scan: Scan, keys: Keys, regions: Sequence[str], ancestors: Sequence[str]
) -> list[Holding]:
    listed = account.list_holdings(scan, regions)
    seen = {identity(each.arn) for each in listed}
    # A deleted resource that the Tagging API still lists is the only link left to its untagged copies.
    deleted = [arn for arn in scan.tagged if identity(arn) not in seen]
    named = [scan.bucket_arn(each.name) for each in scan.scope.buckets]
    inside, outside = split_by_scope(listed, scan.scope, [*ancestors, *deleted, *named])
    inside = account.look_closer(scan, inside)
    account.account_for_hits(scan, seen, keys.arns)
    scan.findings += (found for each in inside for found in judge_inside(each, keys, scan.scope, seen))
    scan.findings += (found for each in outside for found in judge_outside(each, keys))
    scan.findings += possible_copies(inside, outside, scan.scope)
    return inside


def _idle_parts(scan: Scan, buckets: Sequence[Bucket], holdings: Sequence[Holding]) -> Iterator[Finding]:
    names = [*(each.name for each in buckets), *(name for each in holdings for name in each.names)]
    for prefix in scan.scope.name_prefixes:
        if not has_name(Scope(name_prefixes=(prefix,)), *names):
            yield finding("matches-nothing", scan.key_arn, f"No name starts with {prefix}.")
    if scan.scope.tags and not scan.tagged and not any(has_tags(scan.scope, each.tags) for each in holdings):
        yield finding("matches-nothing", scan.key_arn, "Nothing carries all of the scope's tags.")


def _unless_unscoped(scan: Scan) -> Iterator[Finding]:
    """With no scope at all, what uses the key is a lead for writing one, and not yet someone else's."""
    for found in scan.findings:
        if scan.scope.is_empty and found.code == "not-the-tenants":
            yield finding("under-key", found.resource, found.what)
        else:
            yield found


def _snapshots(holdings: Iterable[Holding], keys: Keys) -> Iterator[Snapshot]:
    """Automated ones come last: one that expires inside the window can no longer be probed."""
    usable = {each.arn: each for each in holdings if each.probe_id}.values()
    for each in sorted(usable, key=lambda each: str(each.probe_id).startswith("rds:")):
        if each.probe_id and each.keys and (key_arn := keys.resolve(each.keys[0], each.region)):
            yield Snapshot(each.arn, each.probe_id, each.region, key_arn, ":cluster-snapshot:" in each.arn)


def _gravest_first(found: Finding) -> tuple[bool, int, str, str, str]:
    return not found.blocks, get_args(FindingKind).index(found.kind), found.code, found.resource, found.what
