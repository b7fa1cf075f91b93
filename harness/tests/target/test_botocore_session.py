import botocore.utils
import pytest
from botocore.hooks import EventAliaser, HierarchicalEmitter

from lastrites.target.botocore_session import fast_session, parse_timestamp


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-01T04:05:06Z",
        "2026-03-01T04:05:06.789Z",
        "2026-03-01T04:05:06.123456789Z",
        "2026-03-01T04:05:06+02:00",
        "20260301T040506Z",
        "Sun, 01 Mar 2026 04:05:06 GMT",
        "2026-03-01 04:05:06 GMT",
        "1772337906",
        1772337906.5,
    ],
)
def test_a_timestamp_means_what_it_does_to_botocore(text):
    ours, theirs = parse_timestamp(text), botocore.utils.parse_timestamp(text)
    assert (ours, ours.utcoffset()) == (theirs, theirs.utcoffset())


@pytest.mark.parametrize("text", ["soon GMT", "Z", "2026-13-45T00:00:00Z"])
def test_what_is_no_timestamp_is_refused(text):
    with pytest.raises(ValueError, match="Invalid timestamp"):
        parse_timestamp(text)


def test_a_handler_under_a_services_old_name_is_called(aws):
    session, seen = fast_session(), []
    client = session.create_client(
        "resourcegroupstaggingapi", aws.region, endpoint_url=aws.endpoint_url, config=aws.config, **aws.keys
    )
    client.meta.events.register("after-call.tagging", lambda event_name, **_: seen.append(event_name))
    client.get_resources()
    assert seen == ["after-call.resource-groups-tagging-api.GetResources"]


def test_botocore_emits_no_name_that_it_would_translate():
    aliaser, emitted = EventAliaser(HierarchicalEmitter()), []
    aliaser.register("*", lambda event_name, **_: emitted.append(event_name))
    services = ("s3", "s3control", "kms", "sts", "iam", "ec2", "rds", "dynamodb", "backup", "cloudtrail")
    services += ("secretsmanager", "resourcegroupstaggingapi", "route53", "organizations", "account")
    session = fast_session()
    names = [f"before-call.{session.get_service_model(each).service_id.hyphenize()}" for each in services]
    for name in names:
        aliaser.emit(name)
    assert emitted == names
