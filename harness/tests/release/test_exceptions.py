"""0.1.0 begins an offboarding with an exception that today's code would blind, or refuse."""

from datetime import timedelta

from tests.release.stages import WAITING
from tests.support.worm_search import in_worm

UNFIT = "See https://files.s3.amazonaws.com/hr/dismissal.pdf"


def except_an_object(office, reason):
    office.s3.put_object(Bucket=office.data, Key="grievance.pdf", Body=b"not under the key")
    office.save(exceptions=[{"resource": f"arn:aws:s3:::{office.data}/grievance.pdf", "reason": reason}])


def test_a_shredded_offboarding_finishes_with_its_exception_as_it_was(office, release, controls):
    except_an_object(office, UNFIT)
    today, office.zygote = office.zygote, release
    assert office.go_on().code == 0
    office.zygote = today

    office.lead("note", "acme.toml", "The customer has been told.", expect=0)
    controls.advance(timedelta(days=9))
    office.lead("confirm", office.runs()[-1], "--config", "acme.toml", expect=0)
    office.apply(expect=0)


def test_an_exception_that_is_not_yet_in_the_ledger_is_checked_and_blinded(office, release):
    except_an_object(office, UNFIT)
    office.save(steps={step: each for step, each in office.tenant["steps"].items() if step != "revoke"})
    today, office.zygote = office.zygote, release
    office.apply(expect=WAITING)
    office.zygote = today

    assert "an object's address" in office.apply(expect=2).text
    except_an_object(office, "Kept by agreement.")
    office.apply("--accept-changes", expect=WAITING)
    office.lead("offboard", "attest", "acme.toml", "revoke", "See ticket 7.", "--key", "lead.key", expect=0)
    assert office.go_on().code == 0
    assert in_worm(office, "grievance", "dismissal", "by agreement") == {"by agreement"}
