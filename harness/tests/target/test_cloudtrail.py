import json
from datetime import timedelta

from lastrites.target.aws import paged
from tests.support.accounts import new_account_id
from tests.support.sandbox import new_session, refused


def by(**attribute):
    return [{"AttributeKey": name, "AttributeValue": value} for name, value in attribute.items()]


def events(aws, region=None, **query):
    found = paged(aws.client("cloudtrail", region), "lookup_events", "Events", **query)
    return [json.loads(event["CloudTrailEvent"]) for event in found]


def names(found):
    return [event["eventName"] for event in found]


def test_deletion_is_an_event_that_names_the_key_only_in_resources(aws, kms, key, controls):
    date = kms.schedule_key_deletion(KeyId=key, PendingWindowInDays=7)["DeletionDate"]
    assert events(aws, LookupAttributes=by(EventName="DeleteKey")) == []
    controls.advance(timedelta(days=9))
    found = events(aws, LookupAttributes=by(ResourceName=key))
    assert names(found) == ["DeleteKey", "ScheduleKeyDeletion", "CreateKey"]
    deletion = found[0]
    assert [resource["ARN"] for resource in deletion.pop("resources")] == [key]
    assert key[-36:] not in json.dumps(deletion)
    assert (deletion["eventType"], deletion["requestParameters"]) == ("AwsServiceEvent", None)
    assert names(events(aws, StartTime=date, EndTime=date)) == ["DeleteKey"]
    assert events(aws, "us-west-2", LookupAttributes=by(ResourceName=key)) == []


def test_cryptographic_and_failed_calls_name_their_caller_and_no_plaintext(aws, account_id, kms, key, bucket):
    session, role = new_session(aws, account_id)
    blob = kms.encrypt(KeyId=key, Plaintext=b"secret")["CiphertextBlob"]
    aws.client("s3").put_object(Bucket=bucket, Key="a", ServerSideEncryption="aws:kms", SSEKMSKeyId=key)
    session.client("s3").get_object(Bucket=bucket, Key="a")
    kms.disable_key(KeyId=key)
    with refused("DisabledException"):
        session.client("kms").decrypt(CiphertextBlob=blob)
    failed, through_s3 = events(aws, LookupAttributes=by(EventName="Decrypt"))
    assert failed["errorCode"] == "DisabledException"
    assert failed["userIdentity"]["sessionContext"]["sessionIssuer"]["arn"] == role
    assert through_s3["userIdentity"]["invokedBy"] == "s3.amazonaws.com"
    assert events(aws, LookupAttributes=by(EventName="Encrypt"))[0]["requestParameters"] == {"keyId": key}
    assert "GetObject" not in names(events(aws))


def test_a_refused_use_names_the_key_only_in_its_message(aws, account_id, kms, key, bucket, controls):
    outsider = controls.root_of(other := new_account_id())
    allow = {"Effect": "Allow", "Principal": {"AWS": other}, "Action": "kms:Decrypt", "Resource": "*"}
    kms.put_key_policy(KeyId=key, Policy=json.dumps({"Statement": [allow]}))
    blob = kms.encrypt(KeyId=key, Plaintext=b"secret")["CiphertextBlob"]
    aws.client("s3").put_object(Bucket=bucket, Key="a", ServerSideEncryption="aws:kms", SSEKMSKeyId=key)
    kms.schedule_key_deletion(KeyId=key)
    with refused("KMS.KMSInvalidStateException"):
        aws.client("s3").get_object(Bucket=bucket, Key="a")
    with refused("KMSInvalidStateException"):
        outsider.client("kms").decrypt(CiphertextBlob=blob)
    with refused("AccessDeniedException"):
        outsider.client("kms").encrypt(KeyId=key, Plaintext=b"secret")

    foreign, through_s3 = found = events(aws, LookupAttributes=by(EventName="Decrypt"))
    assert {event["errorMessage"] for event in found} == {f"{key} is pending deletion."}
    assert not any(event.get("resources") or event["requestParameters"] for event in found)
    assert foreign["userIdentity"] == {"type": "AWSAccount", "accountId": other, "principalId": other}
    assert through_s3["userIdentity"]["invokedBy"] == through_s3["userAgent"] == "s3.amazonaws.com"
    assert "Decrypt" not in names(events(aws, LookupAttributes=by(ResourceName=key)))
    assert len(events(aws, LookupAttributes=by(EventName="Encrypt"))) == 1
    assert events(outsider, LookupAttributes=by(EventName="Encrypt"))[0]["errorCode"] == "AccessDenied"


def test_pages_hold_50_and_do_not_shift(aws, kms, key):
    for _ in range(60):
        kms.describe_key(KeyId=key)
    trail, query = aws.client("cloudtrail"), {"LookupAttributes": by(ResourceName=key)}
    first = trail.lookup_events(**query)
    kms.describe_key(KeyId=key)
    second = trail.lookup_events(**query, NextToken=first["NextToken"])
    assert (len(first["Events"]), len(second["Events"]), second.get("NextToken")) == (50, 11, None)
    assert len({event["EventId"] for event in first["Events"] + second["Events"]}) == 61


def test_events_age_out_after_90_days(aws, key, controls):
    controls.advance(timedelta(days=89))
    assert names(events(aws, LookupAttributes=by(ResourceName=key))) == ["CreateKey"]
    controls.advance(timedelta(days=2))
    assert events(aws, LookupAttributes=by(ResourceName=key)) == []


def test_bad_queries_are_refused(aws):
    for code, query in {
        "InvalidLookupAttributesException": {"LookupAttributes": by(EventName="a", ResourceName="b")},
        "InvalidMaxResultsException": {"MaxResults": 51},
        "InvalidNextTokenException": {"NextToken": "junk"},
        "InvalidTimeRangeException": {"StartTime": 2000, "EndTime": 1000},
    }.items():
        with refused(code):
            aws.client("cloudtrail").lookup_events(**query)
