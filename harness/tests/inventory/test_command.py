import csv
import json

import pytest

from lastrites.config.inventory import extend_scope
from lastrites.errors import UsageError
from lastrites.inventory.request import region_in_key_name
from lastrites.model.scope import BucketScope, Scope
from tests.support.cli import lastrites
from tests.support.servers import minio


def inventory(aws, *arguments):
    keys = aws.credentials()
    environment = {
        "AWS_ENDPOINT_URL": aws.endpoint_url,
        "AWS_ACCESS_KEY_ID": keys.access_key,
        "AWS_SECRET_ACCESS_KEY": keys.secret_key,
    }
    return lastrites("inventory", *arguments, env=environment)


def test_the_table_names_a_survivor_and_keeps_its_name_as_text(tenant):
    tenant.put("x\npassed: \u202e[red]", key="AES256")
    done = inventory(tenant.aws, "--key", tenant.key_arn, "--bucket", tenant.bucket, tenant.new_bucket())
    assert done.returncode == 1, done.stderr
    assert r"x\npassed: \u202e[red]" in done.stdout
    assert done.stdout.splitlines()[-1].startswith("failed: survivor 1, collateral 0, unread 0")


def test_an_alias_alone_finds_the_tenant_by_the_keys_tag(tenant):
    tenant.client("kms").create_alias(AliasName="alias/acme", TargetKeyId=tenant.key_arn)
    tenant.client("s3").put_bucket_tagging(Bucket=tenant.bucket, Tagging={"TagSet": tenant.tag_list})
    done = inventory(tenant.aws, "--key", "alias/acme", "--json")
    document = json.loads(done.stdout)
    assert (done.returncode, document["outcome"], document["key_arns"]) == (0, "passed", [tenant.key_arn])
    assert document["covered"] == {"S3 object version": 1}


def test_csv_holds_no_formula_and_the_config_declares_exceptions(tenant, tmp_path):
    tenant.put('=HYPERLINK("x");@SUM(1)', key="AES256")
    (config := tmp_path / "lastrites.toml").write_text(
        f'[inventory]\nkey = "{tenant.key_arn}"\nscope.buckets = [{{ name = "{tenant.bucket}" }}]\n'
        f'[[inventory.exceptions]]\nresource = "{tenant.bucket_arn}/=*"\nreason = " +published"\n'
    )
    done = inventory(tenant.aws, "--config", config, "--format", "csv")
    [row] = [row for row in csv.DictReader(done.stdout.splitlines()) if row["kind"] == "survivor"]
    assert (done.returncode, row["excepted"]) == (0, "' +published")
    assert row["objects"] == "'=HYPERLINK(\"x\");'@SUM(1)"


def test_a_key_that_cannot_be_described_is_inconclusive(tenant):
    missing = tenant.key_arn[:-12] + "0" * 12
    assert inventory(tenant.aws, "--key", missing, "--bucket", tenant.new_bucket()).returncode == 3
    done = inventory(tenant.aws, "--key", "alias/none", "--bucket", tenant.bucket)
    assert (done.returncode, "KMS knows no alias/none" in done.stderr) == (3, True)


def test_a_mistyped_protected_bucket_is_no_pass_and_a_key_id_may_be_in_capitals(tenant):
    tenant.put("a")
    key_id = tenant.key_arn.rpartition("/")[2].upper()
    done = inventory(tenant.aws, "--key", key_id, "--bucket", tenant.bucket, "--protect", "no-such-hand-off")
    assert (done.returncode, "missing-bucket" in done.stdout) == (3, True)


def test_a_listing_never_overwrites_a_file(tenant, tmp_path):
    (path := tmp_path / "notes").write_text("mine")
    done = inventory(tenant.aws, "--key", tenant.key_arn, "--listing", path)
    assert (done.returncode, path.read_text()) == (2, "mine")


def test_on_minio_it_reports_survivors_and_is_otherwise_inconclusive(tmp_path):
    def findings():
        done = inventory(aws, "--key", "arn:aws:kms:k1", "--bucket", "data", "--json")
        blocks = [each for each in json.loads(done.stdout)["findings"] if each["blocks"]]
        return done.returncode, {each["code"]: each["count"] for each in blocks}

    with minio(tmp_path) as aws:
        s3 = aws.client("s3")
        s3.create_bucket(Bucket="data")
        s3.put_object(
            Bucket="data", Key="a b+%é", Body=b"1", ServerSideEncryption="aws:kms", SSEKMSKeyId="k1"
        )
        assert findings() == (3, {"key-unread": 1})
        s3.put_object(Bucket="data", Key="plain", Body=b"1")
        s3.put_object(Bucket="data", Key="theirs", Body=b"1", ServerSideEncryption="AES256")
        s3.create_multipart_upload(Bucket="data", Key="half")
        assert findings() == (1, {"key-unread": 1, "unencrypted": 1, "aws-key": 1, "unfinished-upload": 1})


def test_a_scope_is_the_same_however_it_is_typed():
    typed = extend_scope(
        Scope(), [" s3://bbb/x/", "arn:aws:s3:::aaa", "aaa/in"], ["t = a=b"], ["p-*"], ["US-WEST-2"]
    )
    written = Scope((BucketScope("bbb", ("x/",)), BucketScope("aaa")), {"t": "a=b"}, ("p-",), ("us-west-2",))
    assert typed == extend_scope(written, (), (), (), ())
    assert typed.buckets == (BucketScope("aaa"), BucketScope("bbb", ("x/",)))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((["one,two"], [], [], []), "not a bucket"),
        ((["one/two*"], [], [], []), "wildcard"),
        (([], ["tenant"], [], []), "not a tag"),
        (([], ["t=a", "t=b"], [], []), "two values"),
        (([], [], [" "], []), "whole account"),
        (([], [], [], ["ireland"]), "not an AWS Region"),
    ],
)
def test_a_bad_flag_is_refused_by_name(flags, message):
    with pytest.raises(UsageError, match=message):
        extend_scope(Scope(), *flags)


@pytest.mark.parametrize(
    "key", ["acme", "arn:aws:s3:::bucket", "arn:aws:kms:us-east-1:111122223333:key/short"]
)
def test_what_is_not_a_key_is_refused(key):
    with pytest.raises(UsageError, match="does not name a KMS key"):
        region_in_key_name(key)
