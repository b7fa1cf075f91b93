import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import pytest
from botocore.config import Config

from lastrites.target.aws import Aws, paged
from tests.support.sandbox import new_bucket, new_key, refused


def test_accounts_are_separate(aws, account_id, key, bucket, controls):
    other = controls.root_of("007700770077")
    assert aws.client("sts").get_caller_identity()["Arn"] == f"arn:aws:iam::{account_id}:root"
    assert other.client("sts").get_caller_identity()["Account"] == "007700770077"
    assert other.client("kms").list_keys()["Keys"] == []
    assert other.client("s3").list_buckets()["Buckets"] == []


def test_a_users_key_works_in_its_account_until_it_is_deleted(aws, account_id):
    iam = aws.client("iam")
    iam.create_user(UserName="tenant")
    issued = iam.create_access_key(UserName="tenant")["AccessKey"]
    keys = {"aws_access_key_id": issued["AccessKeyId"], "aws_secret_access_key": issued["SecretAccessKey"]}
    user = Aws(aws.session, endpoint_url=aws.endpoint_url, config=aws.config, keys=keys)
    assert account_id in new_key(user)
    iam.delete_access_key(UserName="tenant", AccessKeyId=issued["AccessKeyId"])
    with refused("UnrecognizedClientException"):
        new_key(user)
    with refused("InvalidAccessKeyId"):
        user.client("s3").list_buckets()


def test_both_lists_of_regions_agree_and_include_any_in_use(aws):
    def listed():
        by_ec2 = [region["RegionName"] for region in aws.client("ec2").describe_regions()["Regions"]]
        assert by_ec2 == [region["RegionName"] for region in aws.client("account").list_regions()["Regions"]]
        return by_ec2

    assert listed() == ["us-east-1", "us-west-2"]
    new_key(aws, "eu-west-1")
    assert listed() == ["eu-west-1", "us-east-1", "us-west-2"]


def test_the_tagging_api_lists_only_its_own_regions_buckets(aws):
    buckets = {region: new_bucket(aws, region) for region in ("us-east-1", "us-west-2")}
    for name in buckets.values():
        aws.client("s3").put_bucket_tagging(Bucket=name, Tagging={"TagSet": [{"Key": "t", "Value": "a"}]})
    for region, name in buckets.items():
        found = paged(
            aws.client("resourcegroupstaggingapi", region), "get_resources", "ResourceTagMappingList"
        )
        assert [resource["ResourceARN"] for resource in found] == [f"arn:aws:s3:::{name}"]


def test_many_threads_lose_nothing(s3, bucket, key):
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})

    def round_trip(number):
        place, body = {"Bucket": bucket, "Key": "same"}, b"%d" % number
        stored = s3.put_object(**place, Body=body, ServerSideEncryption="aws:kms", SSEKMSKeyId=key)
        return s3.get_object(**place, VersionId=stored["VersionId"])["Body"].read() == body

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(round_trip, range(160)))
    assert len(s3.list_object_versions(Bucket=bucket)["Versions"]) == 160


def test_it_serves_as_a_proxy_for_hosts_that_carry_an_account_id(aws, account_id):
    config = aws.config.merge(Config(proxies={"http": aws.endpoint_url}))
    control = Aws(aws.session, endpoint_url=aws.endpoint_url, config=config, keys=aws.keys).client(
        "s3control"
    )
    block = {"BlockPublicAcls": True}
    control.put_public_access_block(AccountId=account_id, PublicAccessBlockConfiguration=block)
    assert control.get_public_access_block(AccountId=account_id)["PublicAccessBlockConfiguration"][
        "BlockPublicAcls"
    ]


def test_a_presigned_address_works(s3, bucket):
    s3.put_object(Bucket=bucket, Key="a b", Body=b"data", Metadata={"under_score": "1"})
    with urlopen(s3.generate_presigned_url("get_object", {"Bucket": bucket, "Key": "a b"})) as response:
        assert (response.read(), response.headers["x-amz-meta-under_score"]) == (b"data", "1")


def test_a_body_that_looks_like_a_form_is_stored_as_it_is(s3, bucket):
    s3.put_object(Bucket=bucket, Key="a", Body=b"a=1&b=2", ContentType="application/x-www-form-urlencoded")
    assert s3.get_object(Bucket=bucket, Key="a")["Body"].read() == b"a=1&b=2"


def test_what_moto_loads_late_still_works(aws):
    ec2 = aws.client("ec2")
    launched = ec2.run_instances(ImageId="ami-0123abcd", InstanceType="t3.micro", MinCount=1, MaxCount=1)
    assert launched["Instances"][0]["InstanceType"] == "t3.micro"
    assert ec2.describe_instance_types(InstanceTypes=["t3.micro"])["InstanceTypes"][0]["VCpuInfo"]


def test_an_operation_that_it_lacks_is_an_error_and_not_an_empty_answer(kms):
    with refused("NotImplemented", 501):
        kms.describe_custom_key_stores()


def test_it_opens_no_connection_even_for_a_webhook(aws):
    sns = Aws(
        aws.session,
        endpoint_url=aws.endpoint_url,
        config=aws.config.merge(Config(retries={"total_max_attempts": 1})),
        keys=aws.keys,
    ).client("sns")
    with socket.create_server(("127.0.0.1", 0)) as webhook:
        topic = sns.create_topic(Name="news")["TopicArn"]
        sns.subscribe(
            TopicArn=topic, Protocol="http", Endpoint=f"http://127.0.0.1:{webhook.getsockname()[1]}"
        )
        with refused("InternalFailure"):
            sns.publish(TopicArn=topic, Message="hello")
        webhook.setblocking(False)
        with pytest.raises(BlockingIOError):
            webhook.accept()


def test_a_bucket_is_closed_to_an_account_that_its_policy_does_not_name(s3, bucket, controls):
    outsider = controls.root_of("007700770077").client("s3")
    with refused("AccessDenied", 403):
        outsider.list_objects_v2(Bucket=bucket)
    with refused("AccessDenied", 403):
        s3.list_objects_v2(Bucket=bucket, ExpectedBucketOwner="007700770077")
    allow = {"Effect": "Allow", "Principal": {"AWS": "007700770077"}, "Action": "s3:ListBucket"}
    policy = {"Version": "2012-10-17", "Statement": [allow | {"Resource": f"arn:aws:s3:::{bucket}"}]}
    s3.put_bucket_policy(Bucket=bucket, Policy=json.dumps(policy))
    assert outsider.list_objects_v2(Bucket=bucket)["KeyCount"] == 0


def test_a_version_listing_carries_names_that_xml_cannot(aws, account_id):
    s3, names = aws.client("s3"), ["a\x1b[31m", "b+c d%20", "é/"]
    s3.create_bucket(Bucket=(bucket := f"odd-names-{account_id}"))
    for name in names:
        s3.put_object(Bucket=bucket, Key=name, Body=b"")
    pages = s3.get_paginator("list_object_versions").paginate(Bucket=bucket, MaxKeys=1)
    assert list(pages.search("Versions[].Key")) == names


def test_each_client_keeps_its_own_credentials_and_handlers(controls):
    accounts = ["111100000001", "111100000002"]
    clients = [controls.root_of(account).client("sts") for account in accounts]
    seen = []
    clients[0].meta.events.register("after-call.sts", lambda parsed, **_: seen.append(parsed["Account"]))
    assert [client.get_caller_identity()["Account"] for client in clients] == accounts
    assert seen == accounts[:1]


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"nonsense\r\n\r\n", b"400"),
        (b"GET / HTTP/1.1\r\nno colon\r\n\r\n", b"400"),
        (b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n", b"200"),
        (b"GET / HTTP/1.0\r\nHost: localhost\r\n\r\n", b"200"),
    ],
)
def test_it_hangs_up_when_asked_to_and_after_a_malformed_request(aws, sent, status):
    with socket.create_connection(("127.0.0.1", int(aws.endpoint_url.rpartition(":")[2])), 60) as connection:
        connection.sendall(sent)
        with connection.makefile("rb") as answer:
            assert answer.read().split()[1] == status
