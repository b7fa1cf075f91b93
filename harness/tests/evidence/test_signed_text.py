from urllib.parse import quote

import pytest

from lastrites.errors import UsageError
from lastrites.evidence.environment_secrets import variable_leaked_by
from lastrites.evidence.run import Run
from lastrites.evidence.signed_text import fit_for_evidence
from lastrites.evidence.unsigned_text import WORDS, name_for_row, read_words, with_words, withhold

BUCKETS = [
    "s3://files",
    "s3a://files",
    "arn:aws-cn:s3:::files",
    "arn:aws:s3:us-west-2:111122223333:accesspoint/hr",
    "https://files.s3.amazonaws.com",
    "HTTPS://s3-logs.S3.eu-west-1.amazonaws.com:443",
    "my.files.s3.dualstack.cn-north-1.amazonaws.com.cn",
    "https://s3.amazonaws.com/files",
    "https://s3-us-west-2.amazonaws.com/files",
    "http://files.s3-website-us-east-1.amazonaws.com",
    "https://hr-111122223333.s3-accesspoint.us-east-1.amazonaws.com",
    "https://mfzwi23gnjvgw.mrap.accesspoint.s3-global.amazonaws.com",
    "https://files--use1-az4--x-s3.s3express-use1-az4.us-east-1.amazonaws.com",
    "https://s3.console.aws.amazon.com/s3/buckets/files",
    "https://d111111abcdef8.cloudfront.net",
    "https://storage.example:9000/files",
]
OTHER_FORMS = [
    "arn:aws:s3:us-west-2:111122223333:accesspoint/hr/object/letter.pdf",
    "https://us-east-1.console.aws.amazon.com/s3/object/files?region=us-east-1&prefix=hr/letter.pdf",
    "https://files.example/letter.pdf?X-Amz-Signature=abc",
    "https://files.example/letter.pdf?AWSAccessKeyId=A&Expires=1",
    "aws s3api get-object --bucket files --key letter.pdf",
    "s3://files/hr/jane/",
    "s3://files/hr/letter*",
    r"s3:\/\/files\/letter.pdf",
    "s3:&#x2F;&#x2F;files&#x2F;letter.pdf",
    f"hvs.{'a' * 24}",
]


@pytest.fixture(autouse=True)
def endpoint(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "https://storage.example:9000")


@pytest.mark.parametrize("address", [*(f"{bucket}/letter.pdf" for bucket in BUCKETS), *OTHER_FORMS])
def test_an_objects_address_is_refused(address):
    for written in (address, quote(address, safe=""), quote(quote(address, safe=""))):
        with pytest.raises(UsageError, match="the text holds") as refusal:
            fit_for_evidence(f"See ({written}), which is gone.")
        assert "letter" not in str(refusal.value)


@pytest.mark.parametrize("bucket", BUCKETS)
def test_a_buckets_address_is_allowed(bucket):
    assert fit_for_evidence(
        f"From {bucket}, ({bucket}/) and {bucket}/* to {bucket}/acme/. See https://a.example/b/7."
    )


@pytest.mark.parametrize(
    ("name", "value", "typed"),
    [
        ("BILLING_API_KEY", "bk-live-7f3a", None),
        ("stripe_apikey", "qwertyuiopasdfghjkl", None),
        ("PGPASSWORD", "correct horse", None),
        ("MYSQL_PWD", "hunter2", None),
        ("VAULT_SECRET_ID", "0a1b-2c3d-4e5f", None),
        ("AWS_SECRET_ACCESS_KEY", "/JalrXUtnFEMI/K7MDENG", None),
        ("DATABASE_URL", "postgresql://app:s3same-open@db/app", "s3same-open"),
        ("BILLING", "sk_live_4eC39HqLyjWDarjtT1", "4eC39HqLyjWDarjtT1"),
        ("BILLING_TOKEN", "a b+c/d=e f", "a%20b%2Bc%2Fd%3De%20f"),
    ],
)
def test_a_secret_is_known_by_its_name_or_its_value(name, value, typed):
    assert variable_leaked_by(f"I used {typed or value}.", {name: value}) == name


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("USER", "margaret1984margaret"),
        ("AUTH_AS", "margaret1984margaret"),
        ("PWD", "/home/margaret/offboarding"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "/no-such/0123456789abcdef0123/token"),
        ("SIGNING_KEY", "~/keys/lead.key"),
        ("KEY_REGION", "eu-central-1"),
        ("TENANT_KEY", "arn:aws:kms:us-east-1:111122223333:key/mrk-0123456789abcdef0123"),
        ("TAG_KEY", "teardown"),
        ("GITHUB_SHA", "0123456789abcdef0123456789abcdef01234567"),
        ("TOKENIZERS_PARALLELISM", "disabled"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
    ],
)
def test_an_ordinary_value_is_no_secret(name, value):
    assert variable_leaked_by(f"I used {value}.", {"USER": "margaret1984margaret", name: value}) is None


def test_only_a_short_plain_name_is_recorded_as_it_is(tmp_path):
    run = Run(tmp_path)
    run.keep_secret("opensesame")
    for name in ("counsel", "second-approver", "Zoë O'Neil", "J. Smith"):
        assert name_for_row(run, name) == name
    for name in ("letter.pdf", "hr/letter", "a@b.example", "x7f3a9", "one two three four five", "opensesame"):
        recorded = name_for_row(run, name)
        assert (name in recorded, with_words(recorded, read_words(run.private / WORDS))) == (False, name)


def test_the_same_words_get_different_digests(tmp_path):
    run = Run(tmp_path)
    assert withhold(run, "Legal hold.") != withhold(run, "Legal hold.")
