import pytest

from lastrites.inventory.codes import finding
from lastrites.inventory.exemptions import ExemptionMatcher, may_cover
from lastrites.inventory.s3.objects import FindingGroups
from lastrites.model.blinded_exceptions import MatchableExceptions, blind_exceptions
from lastrites.model.scope import DeclaredException

FILES = "arn:aws:s3:::files"


def blinded(resource, code=None):
    return blind_exceptions([DeclaredException(resource, "Kept.", code)])


@pytest.mark.parametrize(
    "resource",
    [
        *(f"{FILES}/hr/letter.pdf", f"{FILES}/letter*", "s3://files/letter", "files/letter.pdf"),
        *(
            "letter.pdf",
            "my files/letter.pdf",
            "arn:aws:s3::files/letter",
            "arn:aws:s3:us-east-1:1:files/letter",
        ),
    ],
)
def test_a_name_is_blinded_the_same_way_each_time(resource):
    exceptions, names = blinded(resource)
    assert "letter" not in repr(MatchableExceptions(exceptions, names))
    assert blind_exceptions([DeclaredException(resource, "Kept.")], names) == (exceptions, names)
    assert blinded(resource)[0] != exceptions


@pytest.mark.parametrize(
    "resource",
    [
        FILES,
        f"{FILES}*",
        f"{FILES}/*",
        "arn:aws:kms:us-east-1:1:key/abc",
        "arn:aws:s3::1:listing/ListAllMyBuckets",
    ],
)
def test_an_exception_without_an_objects_name_stays_readable(resource):
    assert blinded(resource) == ((DeclaredException(resource, "Kept."),), ())


def test_a_blinded_exception_covers_what_the_readable_one_did():
    exceptions, names = blinded(f"{FILES}/hr/*")
    matcher = ExemptionMatcher(MatchableExceptions(exceptions, names))
    assert matcher.reason_for("aws-key", FILES, f"{FILES}/hr.pdf") is None
    assert [found.resource for found in matcher.unused()] == [exceptions[0].resource]
    assert matcher.reason_for("aws-key", FILES, f"{FILES}/hr/letter.pdf") == "Kept."
    assert may_cover(exceptions[0], finding("aws-key", FILES, "An object."))


def test_without_the_name_only_what_it_might_cover_is_in_doubt():
    exceptions, _ = blinded(f"{FILES}/hr/*", "aws-key")
    groups = FindingGroups(ExemptionMatcher([*exceptions, DeclaredException(FILES, "Closed.", "unread")]))
    for bucket, code in ((FILES, "aws-key"), (FILES, "sse-c"), (f"{FILES}2", "aws-key")):
        groups.add(bucket, "hr/letter.pdf", code, "under another key")
    assert [(found.code, found.kind, found.blocks) for found in groups.findings()] == [
        ("blinded-exception", "unread", True),
        ("sse-c", "survivor", True),
        ("aws-key", "survivor", True),
    ]


@pytest.mark.parametrize(
    "code", ["another-owner", "unknown-owner", "locked", "not-exported", "deletion-blocked"]
)
def test_the_gates_refusals_are_lifted_only_by_code(code):
    assert ExemptionMatcher([DeclaredException(FILES, "Kept.")]).reason_for(code, FILES) is None
    assert ExemptionMatcher([DeclaredException(FILES, "Kept.", code)]).reason_for(code, FILES) == "Kept."
