"""The runbook around the destroy: the contract, the export, the purge and the post-action checks."""

from collections.abc import Callable

from cryptography.hazmat.primitives.asymmetric import ec
from msgspec.structs import replace
from pytest_bdd import given, parsers, step, then, when

from lastrites.approval.signatory import Cast
from lastrites.controller.order import end_of
from lastrites.controller.store import Store
from lastrites.errors import RefusedError
from lastrites.evidence.run import CaseRecord
from lastrites.model.messages import Manifest
from lastrites.rehearsal.fake_platform import FakePlatform
from lastrites.rehearsal.teardown import ContractedTenant, TeardownDay
from lastrites.runbook import dispatch, engine, post_checks
from lastrites.runbook.steps import plan
from lastrites.target.base import Target
from lastrites.witness.fake_platform import took_effect
from lastrites.witness.probes import ObjectProbe


@given("a rehearsal tenant with a CMK and a contract", target_fixture="day")
def tenant(target: Target, case: CaseRecord, cast: Cast, platform: FakePlatform, store: Store) -> TeardownDay:
    """Starts a game day on the whole runbook, with our own controller."""
    return TeardownDay(ContractedTenant(target, case.run), case, cast, platform, store)


@given("retained objects in S3 under the CMK")
def retained_objects(day: TeardownDay) -> None:
    """A bucket outside the workspace, which stays to be probed."""
    day.staged.add_retained_bucket(objects=2)


@given("a retained database snapshot under the CMK")
def retained_snapshot(day: TeardownDay) -> None:
    """Its database is made, and deleted again."""
    day.staged.add_retained_snapshot()


@given("the contract promises an export of the objects and the snapshot")
def export_promised(day: TeardownDay) -> None:
    """Under the control key, to a hand-off bucket, for a recipient with a key of their own."""
    day.promise_export()


@step(parsers.parse('"{name}" is done'))
def done(day: TeardownDay, name: str) -> None:
    """Runs one step that needs no approval. The witness checks its effect on the platform's records."""
    day.complete(name)


@step("the offboarding has reached the destroy plan")
def reached_the_plan(day: TeardownDay) -> None:
    """Every earlier step is done, the export window has closed, and the witness has made its survey."""
    day.advance_to("destroy-plan")
    day.let_pass(day.staged.contract.export_until)
    plan.survey(day.runbook)


@then(parsers.parse('that is refused as "{reason}"'))
def refused(day: TeardownDay, reason: str) -> None:
    """The last row is a refusal, for this reason."""
    day.require_refused(day.case.rows[-1], reason)


@then("every step after the next one is refused as out of order, and has no effect")
def out_of_order(day: TeardownDay) -> None:
    """Each is asked of the controller in turn."""
    progress = day.controller.progress()
    later = progress.steps[len(progress.done) + 1 :]
    assert later, "no step is left to try"
    for name in later:
        day.require_refused(dispatch.attempt(day.runbook, name).row, "out-of-order")
        if name in day.platform.steps:
            assert not _holds(day, name), f"{name} took effect"


@then("no new lease can be issued")
def no_issuance(day: TeardownDay) -> None:
    """The platform is asked for one."""
    assert _is_refused(day.platform.issue_lease, day), "a lease was issued with no contract"


@then("nobody can sign in")
def no_sign_in(day: TeardownDay) -> None:
    """The platform is asked to let a member in."""
    assert _is_refused(day.platform.sign_in, day), "a member of a suspended organisation signed in"


@then("the organisation's rows are kept")
def rows_kept(day: TeardownDay) -> None:
    """The witness finds it suspended, with its members."""
    assert _holds(day, "suspend"), "the organisation's rows are gone"


@then("the hand-off holds every object and the snapshot, under the key that survives")
def hand_off_is_whole(day: TeardownDay) -> None:
    """Each copy is read and compared with what the drill wrote. The snapshot's copy is available."""
    export, blind = day.export, day.case.run.blind
    for planted in day.staged.planted:
        assert isinstance(planted, ObjectProbe), "only objects are exported"
        name = f"{export.to.prefix}{planted.bucket}/{planted.name}"
        stored = day.aws.client("s3").head_object(Bucket=export.to.bucket, Key=name)
        assert stored.get("SSEKMSKeyId") == export.key_arn, "an exported object is under another key"
        copy = replace(planted, bucket=export.to.bucket, name=name, version_id=None)
        assert copy.run(day.aws, blind).result == "read", "an exported object does not read as it was written"
    for snapshot in export.snapshots:
        name = export.copy_of(snapshot).rpartition(":")[2]
        (copied,) = day.aws.client("rds").describe_db_snapshots(DBSnapshotIdentifier=name)["DBSnapshots"]
        assert (copied["Status"], copied["KmsKeyId"]) == ("available", export.key_arn), (
            f"{name} is not usable"
        )


@when("someone else signs the export's receipt")
def wrong_receipt(day: TeardownDay) -> None:
    """The right text, and a key that is not the recipient's."""
    manifest = day.view.latest("export", Manifest)
    assert manifest, "the controller has given no manifest of the export"
    signature = day.staged.sign_receipt(manifest, ec.generate_private_key(ec.SECP256R1()))
    dispatch.attempt(day.runbook, "export-receipt", receipt=signature)


@when("the recipient signs the export's receipt")
def receipt(day: TeardownDay) -> None:
    """The signature is kept in the evidence, with the manifest that it is for."""
    day.complete("export-receipt")


@when("the witness surveys the tenant")
def survey(day: TeardownDay) -> None:
    """Before the destroy removes anything: an inventory, a canary under the CMK, and the control."""
    plan.survey(day.runbook)


@when("the export window closes, with the licence grace still running")
def window_closes(day: TeardownDay) -> None:
    """Moves the controller's clock to the end of the window's last day."""
    contract = day.staged.contract
    day.let_pass(contract.export_until)
    assert day.now() < end_of(contract.licence_grace_until or contract.end_date), "the grace is over too"


@when("the deletion deadline passes")
def deadline_passes(day: TeardownDay) -> None:
    """Moves the controller's clock to the end of that day."""
    day.let_pass(day.staged.contract.deletion_deadline)


@given("the lead states that the destroy was done elsewhere")
def destroyed_elsewhere(day: TeardownDay) -> None:
    """Signed statements take the place of the plan and the destroy, and are recorded as only stated."""
    engine.record_statement(day.runbook, "destroy", "Done in the platform's own pipeline.")


@then("the baseline tells the deleted data from the data that will be shredded")
def deleted_or_shredded(day: TeardownDay) -> None:
    """Against the survey, it counts the workspace's one object as deleted."""
    baseline = day.verifier.baseline
    assert baseline.deleted.get("S3 object version") == 1, f"the baseline has {baseline.deleted} as deleted"
    assert baseline.inventory.covered.get("S3 object version") == len(day.staged.planted), (
        "the baseline does not count the retained objects"
    )


@when("the key is shredded, with approval and step-up")
def shred(day: TeardownDay) -> None:
    """The witness must find its deletion scheduled."""
    day.complete("crypto-shred")


@when("the purge is attempted")
def purge(day: TeardownDay) -> None:
    """Whatever comes of it."""
    dispatch.attempt(day.runbook, "purge")


@then("nothing of the tenant's remains but what was declared, and the records are retained")
def post_action_checks(day: TeardownDay) -> None:
    """By tag and by name. Also the state object, the archived workspace, the leases and the chain."""
    seen, ledger = post_checks.run(day.runbook), day.case.run.ledger
    assert sum(1 for _ in ledger.read()) == ledger.rows, "the ledger's chain is not whole"
    unseen = set(day.staged.retained) - {day.staged.key_arn, *seen.declared}
    assert not unseen, f"the check did not find what is retained: {', '.join(sorted(unseen))}"


def _is_refused(ask: Callable[[str], None], day: TeardownDay) -> bool:
    try:
        ask(day.staged.name)
    except RefusedError:
        return True
    return False


def _holds(day: TeardownDay, name: str) -> bool:
    return took_effect(day.platform.path, day.staged.name, name)
