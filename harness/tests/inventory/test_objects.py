import gzip
import json
import tracemalloc

import pytest

from lastrites.model.scope import BucketScope, DeclaredException, Scope
from lastrites.rehearsal.survivors import EXAMPLES
from tests.support.front import Reply, fronted, on_heads
from tests.support.inventory import altering, blocking, failing, with_code


def paging_by(tenant, size):
    return altering(tenant.aws, "ListObjectVersions", lambda sent, proceed: proceed(sent | {"MaxKeys": size}))


def default_to_key(tenant, bucket):
    rule = {
        "ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": tenant.key_arn}
    }
    tenant.client("s3").put_bucket_encryption(
        Bucket=bucket, ServerSideEncryptionConfiguration={"Rules": [rule]}
    )


def test_findings_are_grouped_and_counted_across_pages(tenant):
    for number in range(12):
        tenant.put(f"plain/{number % 8}", key="AES256")
    [found] = with_code(tenant.bucket_inventory(aws=paging_by(tenant, 5)), "aws-key")
    assert (found.count, len(found.objects)) == (12, 5)
    assert found.what == "12 object versions (4 noncurrent) are under S3's own key (SSE-S3)."


def test_odd_names_are_read_and_listed(tenant, tmp_path):
    names = ["a b+c", "100%25", "x/../y", "é/漢字", "//twice", "line\nbreak", "q?a=1&b#c"]
    for name in names:
        tenant.put(name, key="AES256")
    inventory = tenant.bucket_inventory(listing=(path := tmp_path / "listing.gz"), aws=paging_by(tenant, 2))
    header, *rows = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    assert header == {"format": "lastrites-listing", "version": 1}
    assert {row["name"] for row in rows if row["encryption"] == "AES256"} == set(names)
    assert blocking(inventory) == {("aws-key", tenant.bucket_arn)}
    assert path.stat().st_mode & 0o077 == 0


def test_the_summary_has_no_object_name(tenant):
    tenant.put("patients/secret-name", key="AES256")
    summary = tenant.bucket_inventory().summary(lambda name: f"blind-{len(name)}")
    assert "secret-name" not in repr(summary)
    assert summary.findings[0].objects == ("blind-20",)


def test_the_sample_is_bounded_readable_and_includes_the_rare_sorts(tenant):
    for number in range(40):
        tenant.put(f"common/{number}")
    old = tenant.put("twice")["VersionId"]
    tenant.put("twice", body=b"")
    tenant.put("rare", BucketKeyEnabled=True)
    tenant.put("cold", StorageClass="GLACIER")
    inventory = tenant.bucket_inventory()
    assert len(set(inventory.objects)) == 25
    assert old in {each.version_id for each in inventory.objects}
    assert [each.name for each in inventory.objects if each.bucket_key] == ["rare"]
    assert inventory.sampling.startswith(
        "25 of 45 object versions under the key: picked at random from the 43 "
    )


def test_a_version_that_expires_during_the_scan_is_passed_over(tenant):
    to_delete = tenant.put("doomed", key="AES256")["VersionId"]

    def expire(request):
        if request.name == "doomed":
            tenant.client("s3").delete_object(Bucket=tenant.bucket, Key="doomed", VersionId=to_delete)
        return request.forward()

    with fronted(tenant.aws, on_heads(expire)) as aws:
        inventory = tenant.bucket_inventory(aws=aws)
    assert (inventory.outcome, inventory.covered) == ("passed", {"S3 object version": 1})


@pytest.mark.parametrize("code", [404, 400, 403, 301, 204])
def test_a_version_that_is_listed_but_will_not_answer_is_unread(tenant, code):
    with fronted(tenant.aws, on_heads(lambda _: Reply(code))) as aws:
        assert blocking(tenant.bucket_inventory(aws=aws)) == {("unread", tenant.bucket_arn)}


def test_an_object_with_no_encryption_survives(tenant):
    with fronted(tenant.aws, on_heads(lambda _: Reply())) as aws:
        assert blocking(tenant.bucket_inventory(aws=aws)) == {("unencrypted", tenant.bucket_arn)}


def test_a_survivor_listed_before_a_failure_is_still_reported(tenant):
    tenant.put("a", key="AES256")

    def first_page_only(sent, proceed):
        return (
            failing("InternalError")(sent, proceed) if "KeyMarker" in sent else proceed(sent | {"MaxKeys": 1})
        )

    inventory = tenant.bucket_inventory(aws=altering(tenant.aws, "ListObjectVersions", first_page_only))
    assert {code for code, _ in blocking(inventory)} == {"aws-key", "unread"}


def test_a_prefix_leaves_out_the_neighbours_unless_they_use_the_key(tenant):
    for number in range(8):
        tenant.put(f"invoices/{number}")
    tenant.put("aaa/plain", key="AES256")
    inventory = tenant.bucket_inventory("invoices/", "invoices/1", "mistyped/")
    assert (inventory.outcome, inventory.covered) == ("passed", {"S3 object version": 9})
    assert with_code(inventory, "matches-nothing")
    tenant.put("zzz/theirs")
    [found] = with_code(tenant.bucket_inventory("invoices/", aws=paging_by(tenant, 2)), "not-the-tenants")
    assert (found.count, found.objects) == (1, ("zzz/theirs",))


def test_a_shared_bucket_is_read_to_its_end_unless_an_exception_says_not_to(tenant, small_pages):
    for number in range(9):
        tenant.put(f"a{number}", key="AES256")
    tenant.put("z")
    assert blocking(tenant.bucket_inventory("invoices/")) == {("not-the-tenants", tenant.bucket_arn)}
    skip = [DeclaredException(tenant.bucket_arn, "Huge", "partly-searched")]
    skipped = tenant.bucket_inventory("invoices/", exceptions=skip)
    assert (skipped.outcome, with_code(skipped, "partly-searched")[0].excepted) == ("passed", "Huge")
    default_to_key(tenant, tenant.bucket)
    assert blocking(tenant.bucket_inventory("invoices/", exceptions=skip)) == {
        ("not-the-tenants", tenant.bucket_arn)
    }


def test_an_export_under_the_key_is_collateral_despite_its_exception(tenant):
    export = tenant.new_bucket()
    options = {
        "protected": {export: "the export"},
        "exceptions": [DeclaredException(f"arn:aws:s3:::{export}*", "Theirs")],
    }
    tenant.put("safe", bucket=export, key=tenant.other_key())
    both = Scope((BucketScope(tenant.bucket), BucketScope(export)))
    assert tenant.bucket_inventory(**options).outcome == tenant.inventory(both, **options).outcome == "passed"
    tenant.put("doomed", bucket=export)
    for inventory in (tenant.bucket_inventory(**options), tenant.inventory(both, **options)):
        assert blocking(inventory) == {("protected", f"arn:aws:s3:::{export}")}


def test_an_empty_evidence_bucket_that_defaults_to_the_key_is_collateral(tenant):
    default_to_key(tenant, evidence := tenant.new_bucket())
    inventory = tenant.bucket_inventory(protected={evidence: "our evidence"})
    assert blocking(inventory) == {("protected", f"arn:aws:s3:::{evidence}")}


def test_a_replication_destination_in_scope_is_judged_by_its_own_keys(tenant):
    destination = EXAMPLES["a bucket that replicates to another Region"].stage(tenant)
    replicas = BucketScope(destination.rpartition(":")[2])
    assert blocking(tenant.inventory(Scope((BucketScope(tenant.bucket), replicas)))) == {
        ("other-key", destination)
    }
    assert ("replicated", destination) in blocking(tenant.inventory(Scope((replicas,))))


def test_memory_does_not_grow_with_the_number_of_versions(tenant, tmp_path):
    def peak(pages):
        def page(sent, proceed):
            number = int(sent.get("KeyMarker", 0)) + 1
            versions = [{"Key": f"{number}/{each}/{'x' * 500}"} for each in range(100)]
            return {"Versions": versions, "IsTruncated": number < pages, "NextKeyMarker": str(number)}

        files = {"listing": tmp_path / "listing", "checkpoint": tmp_path / "checkpoint"}
        tracemalloc.start()
        inventory = tenant.bucket_inventory(aws=altering(aws, "ListObjectVersions", page), **files)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert with_code(inventory, "other-key")[0].count == pages * 100
        return most

    def head(request):
        sse = "x-amz-server-side-encryption"
        return Reply(headers={sse: "aws:kms", f"{sse}-aws-kms-key-id": request.name})

    with fronted(tenant.aws, on_heads(head)) as aws:
        tenant.bucket_inventory(aws=aws)
        assert peak(30) < peak(3) + 1_000_000
