"""Runs the stages of an inventory in order, and assembles the result."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import MappingProxyType
from typing import get_args

from lastrites.inventory import account
from lastrites.inventory.calls import AwsReader
from lastrites.inventory.codes import finding
from lastrites.inventory.exemptions import ExemptionMatcher
from lastrites.inventory.key import read_key
from lastrites.inventory.resources import (
    KeyFamily,
    Resource,
    has_name,
    has_tags,
    identity,
    is_covered,
    judge_in_scope,
    judge_out_of_scope,
    possible_copies,
    split_by_scope,
)
from lastrites.inventory.result import Inventory, RdsSnapshot
from lastrites.inventory.s3.buckets import WHOLE, Bucket, choose_buckets, open_bucket
from lastrites.inventory.s3.checkpoint import open_checkpoint
from lastrites.inventory.s3.cluster import join_cluster
from lastrites.inventory.s3.contents import ContentScanner
from lastrites.inventory.s3.listing import open_listing
from lastrites.inventory.s3.objects import FindingGroups
from lastrites.inventory.s3.version_scan import VersionScanner
from lastrites.inventory.s3.versions import VersionInspector
from lastrites.inventory.scan import Scan, region_of
from lastrites.model.observations import Finding, FindingKind
from lastrites.model.scope import DeclaredException, Scope
from lastrites.target.aws import Aws

log = logging.getLogger(__name__)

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
    """Returns what in the scope would survive a shred of the key, and what outside it would be lost.

    `siblings`: multi-Region siblings known from a baseline, since the key may be gone by now.
    `protected`: maps `BUCKET` or `BUCKET/PREFIX` to a description of its data, which must outlive the key.
    `listing`: where to write every object version in scope, with readable names.
    `earlier`: the `resources` of an earlier inventory. They may be gone, and their copies stay in scope.
    `kept_buckets`: buckets that this scope included before, so that removing a tag does not hide one.
    `copies_settled`: versions under the key were paired with their replicas after the key was blocked, and
        need not be paired again.
    `standalone`: there is no baseline, so a missing key or bucket may be a typing error.
    `checkpoint`: a new file to save the object scan in or, with `resume`, an existing one to continue.
    `scheduler`: the address of a Dask cluster to read the objects on.
    """
    exemptions = ExemptionMatcher(exceptions)
    groups = FindingGroups(exemptions)
    subject = (key_arn, scope, exemptions.declared, sorted(protected))
    with (
        join_cluster(scheduler, aws, key_arn) as cluster,
        open_listing(listing) as record,
        open_checkpoint(checkpoint, aws, subject, resume=resume) as saved,
        ThreadPoolExecutor(THREADS) as pool,
    ):
        scan = Scan(AwsReader(aws), pool, key_arn, scope)
        log.debug("reading the key %s", key_arn)
        key = read_key(scan, siblings, must_exist=standalone)
        after_shred = key.shredded and not standalone
        wide = bool(scope.tags or scope.name_prefixes or not scope.buckets)
        regions = account.choose_regions(scan) if wide else ()
        log.debug("searching %d Regions by tag", len(regions))
        account.find_tagged(scan, regions)
        chosen = dict.fromkeys(kept_buckets, WHOLE) | choose_buckets(scan, key.keys, wide=wide)
        buckets = _open_buckets(scan, chosen, earlier, after_shred=after_shred)
        log.debug("%d buckets are in scope; listing the other services", len(buckets))
        resources = _judge_resources(scan, key.keys, regions, [*earlier, *(each.arn for each in buckets)])
        log.debug("%d other resources are in scope; reading the objects", len(resources))
        versions = VersionScanner(VersionInspector(scan.read), pool, saved, cluster)
        contents = ContentScanner(
            scan, versions, key.keys, buckets, protected, groups, record, copies_settled
        )
        contents.read(standalone=standalone)
        log.debug("read %d object versions, of which %d are under the key", contents.seen, contents.covered)
        if saved:
            scan.findings += saved.notes(key_arn)
            saved.is_complete = all(each.code != "unread" for each in (*scan.findings, *groups.findings()))

    if not wide:
        scan.report("not-scanned", key_arn, "The scope is buckets alone, so no other service was scanned.")
        regions = tuple(sorted({*map(region_of, key.keys.arns), *(each.region for each in buckets)} - {""}))
    if not (contents.seen or after_shred or earlier or any(each.keys is not None for each in resources)):
        scan.report("empty-scope", key_arn, "No data was found in the scope.")
    elif not (after_shred or earlier):
        scan.findings += _unmatched_scope_notes(scan, buckets, resources)
    covered = {each.arn: each for each in resources if is_covered(each, key.keys)}.values()
    counts = Counter(each.kind for each in covered) + Counter({"S3 object version": contents.covered})
    findings = [
        *map(exemptions.applied_to, _scope_adjusted_findings(scan)),
        *groups.findings(),
        *exemptions.unused(),
    ]
    return Inventory(
        key_arns=key.keys.arns,
        scope=scope,
        regions=regions,
        exceptions=exemptions.declared,
        covered=dict(sorted(counts.items())),
        findings=tuple(sorted(set(findings), key=_by_severity)),
        resources=tuple(sorted({*(each.arn for each in buckets), *(each.arn for each in resources)})),
        objects=contents.sample.chosen(),
        sampling=contents.sample.describe(contents.covered),
        snapshots=tuple(_snapshots(resources, key.keys)),
        rule_ends=tuple(sorted(contents.rule_ends)),
        replicated=dict(sorted(contents.replicated.items())),
    )


def _open_buckets(
    scan: Scan, prefixes: Mapping[str, tuple[str, ...]], earlier: Sequence[str], *, after_shred: bool
) -> list[Bucket]:
    def open_one(chosen: tuple[str, tuple[str, ...]]) -> Bucket | None:
        return open_bucket(scan, *chosen, may_be_gone=after_shred or scan.bucket_arn(chosen[0]) in earlier)

    return list(filter(None, scan.in_parallel(open_one, prefixes.items())))


def _judge_resources(
    scan: Scan, keys: KeyFamily, regions: Sequence[str], ancestors: Sequence[str]
) -> list[Resource]:
    """Lists and judges every service's resources but S3's, and returns those in scope."""
    listed = account.list_resources(scan, regions)
    seen = {identity(each.arn) for each in listed}
    # A deleted resource that the Tagging API still lists is the only link left to its untagged copies.
    deleted = [arn for arn in scan.tagged if identity(arn) not in seen]
    named = [scan.bucket_arn(each.name) for each in scan.scope.buckets]
    inside, outside = split_by_scope(listed, scan.scope, [*ancestors, *deleted, *named])
    inside = account.describe_resources(scan, inside)
    account.report_unconfirmed_hits(scan, seen, keys.arns)
    scan.findings += (found for each in inside for found in judge_in_scope(each, keys, scan.scope, seen))
    scan.findings += (found for each in outside for found in judge_out_of_scope(each, keys))
    scan.findings += possible_copies(inside, outside, scan.scope)
    return inside


def _unmatched_scope_notes(
    scan: Scan, buckets: Sequence[Bucket], resources: Sequence[Resource]
) -> Iterator[Finding]:
    """Yields a note for each name prefix, and for the tags, if they match nothing."""
    names = [*(each.name for each in buckets), *(name for each in resources for name in each.names)]
    for prefix in scan.scope.name_prefixes:
        if not has_name(Scope(name_prefixes=(prefix,)), *names):
            yield finding("matches-nothing", scan.key_arn, f"No name starts with {prefix}.")
    if scan.scope.tags and not scan.tagged and not any(has_tags(scan.scope, each.tags) for each in resources):
        yield finding("matches-nothing", scan.key_arn, "Nothing carries all of the scope's tags.")


def _scope_adjusted_findings(scan: Scan) -> Iterator[Finding]:
    """Yields the scan's findings, with `not-the-tenants` reduced to a note if the scope is empty.

    Without a scope nothing says whose a resource is, and what uses the key helps to write one.
    """
    for found in scan.findings:
        if scan.scope.is_empty and found.code == "not-the-tenants":
            yield finding("under-key", found.resource, found.what)
        else:
            yield found


def _snapshots(resources: Iterable[Resource], keys: KeyFamily) -> Iterator[RdsSnapshot]:
    """Yields the snapshots that can be probed, automated ones last: those may expire during the window."""
    usable = {each.arn: each for each in resources if each.probe_id}.values()
    for each in sorted(usable, key=lambda each: str(each.probe_id).startswith("rds:")):
        if each.probe_id and each.keys and (key_arn := keys.resolve(each.keys[0], each.region)):
            yield RdsSnapshot(each.arn, each.probe_id, each.region, key_arn, ":cluster-snapshot:" in each.arn)


def _by_severity(found: Finding) -> tuple[bool, int, str, str, str]:
    """Returns a sort key that puts blocking findings first."""
    return not found.blocks, get_args(FindingKind).index(found.kind), found.code, found.resource, found.what
