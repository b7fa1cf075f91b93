"""Shreds, real and false, and what can go wrong around one. All need the sandbox."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import timedelta
from typing import Any

import pytest
from msgspec.structs import replace
from pytest_bdd import given, parsers, when

from lastrites.rehearsal.game_day import SANDBOX_POLLING, GameDay
from lastrites.rehearsal.survivors.keys import import_material
from lastrites.target.aws import paged
from lastrites.target.base import Controls, Fault

PROPAGATION_DELAY = timedelta(seconds=0.3)


@pytest.fixture
def until_the_end() -> Iterator[ExitStack]:
    with ExitStack() as stack:
        yield stack


@when("a properly approved shred goes through")
def approved_shred(day: GameDay) -> None:
    """Request, approval, step-up and shred, through the controller."""
    day.complete("crypto-shred")


@when("a properly approved shred goes through, and is slow to spread")
def slow_shred(day: GameDay, controls: Controls) -> None:
    """Probes go on succeeding for a moment after KMS has agreed."""
    # Every probe is an event that the inventory then pages through, at CloudTrail's two calls a second.
    day.polling = replace(SANDBOX_POLLING, interval_seconds=0.06)
    with controls.delayed_propagation(PROPAGATION_DELAY):
        day.complete("crypto-shred")


@when("a shred is requested, approved and attempted")
def attempted_shred(day: GameDay) -> None:
    """With a proper approval, whatever comes of it."""
    day.authorise_shred()
    day.shred(day.signed_request)


@given("every decrypt was denied at baseline")
def denied_baseline(day: GameDay, controls: Controls) -> None:
    """So a failure afterwards shows nothing."""
    # The first only asks whether the survey's canary can be kept. Denying it would leave no baseline.
    with controls.fault(Fault("deny", "kms", "Decrypt", containing=day.staged.key_arn, after=1)):
        assert day.verifier.take_baseline(day.staged.planted), "a baseline passed with every decrypt denied"


@when(parsers.parse("{days:d} days pass"))
def days_pass(controls: Controls, days: int) -> None:
    """On the sandbox's clock."""
    controls.advance(timedelta(days=days))


@when("an hour passes, and S3 forgets its Bucket Keys")
def hour_passes(controls: Controls) -> None:
    """On the sandbox's clock. Against AWS, the witness polls instead."""
    controls.advance(timedelta(hours=1))


@when("the key's deletion is scheduled by hand")
def by_hand(day: GameDay) -> None:
    """The tenant's key alone, with no replica and no approval."""
    _schedule(day, day.staged.key_arn)
    day.verifier.record_scheduling(day.began_at)


@when("the key's alias is moved to a decoy, which is deleted")
def retargeted_alias(day: GameDay) -> None:
    """Whoever goes by the alias now sees a key that is pending deletion."""
    kms, alias = _kms(day), f"alias/{day.staged.name}"
    kms.create_alias(AliasName=alias, TargetKeyId=day.staged.key_arn)
    kms.update_alias(AliasName=alias, TargetKeyId=day.staged.create_key(day.staged.tags))
    _schedule(day, kms.describe_key(KeyId=alias)["KeyMetadata"]["Arn"])
    day.verifier.record_scheduling(day.began_at)


@when("the key is only disabled")
def disabled(day: GameDay) -> None:
    """Every probe then fails on the key's state, and one call undoes it."""
    _kms(day).disable_key(KeyId=day.staged.key_arn)
    day.verifier.record_scheduling(day.began_at)


@when("permission to decrypt is taken away")
def denied(day: GameDay) -> None:
    """By a Deny in the key's policy."""
    kms, key = _kms(day), {"KeyId": day.staged.key_arn, "PolicyName": "default"}
    policy = json.loads(kms.get_key_policy(**key)["Policy"])
    policy["Statement"].append({"Effect": "Deny", "Principal": "*", "Action": "kms:Decrypt", "Resource": "*"})
    kms.put_key_policy(**key, Policy=json.dumps(policy))


@when("the objects are deleted")
def objects_deleted(day: GameDay) -> None:
    """Every version of each. Only the canary can then say anything about the key."""
    s3, bucket = day.aws.client("s3"), day.staged.buckets[0]
    for version in list(paged(s3, "list_object_versions", "Versions", Bucket=bucket)):
        s3.delete_object(Bucket=bucket, Key=version["Key"], VersionId=version["VersionId"])


@when("the key's material is deleted")
def material_deleted(day: GameDay) -> None:
    """The key is then PendingImport, and decrypts nothing."""
    _kms(day).delete_imported_key_material(KeyId=day.staged.key_arn)
    day.verifier.record_scheduling(day.began_at)


@when("the material is imported again")
def material_imported(day: GameDay, key_material: bytes) -> None:
    """From the owner's copy."""
    import_material(day.aws, day.staged.key_arn, key_material)


@when("the deletion is cancelled")
def cancelled(day: GameDay) -> None:
    """The key stays disabled, so every probe still fails."""
    _kms(day).cancel_key_deletion(KeyId=day.staged.key_arn)


@when("the deletion is cancelled and scheduled again")
def rescheduled(day: GameDay) -> None:
    """KMS then shows a pending key, as if nothing had happened."""
    cancelled(day)
    _schedule(day, day.staged.key_arn)


@when("the control key is disabled")
def dead_control(day: GameDay) -> None:
    """Now nothing shows that our own access still works."""
    _kms(day).disable_key(KeyId=day.staged.details().control.key_arn)


@when("the bucket cannot be listed")
def unlisted(controls: Controls, until_the_end: ExitStack) -> None:
    """So a survivor would go unseen."""
    until_the_end.enter_context(controls.fault(Fault("deny", "s3", "ListObjectVersions")))


@when("CloudTrail cannot be read")
def no_trail(controls: Controls, until_the_end: ExitStack) -> None:
    """So a reversal would go unseen."""
    until_the_end.enter_context(controls.fault(Fault("deny", "cloudtrail", containing="CancelKeyDeletion")))


def _kms(day: GameDay) -> Any:
    return day.aws.client("kms")


def _schedule(day: GameDay, key_arn: str) -> None:
    _kms(day).schedule_key_deletion(KeyId=key_arn, PendingWindowInDays=day.staged.details().window_days)
