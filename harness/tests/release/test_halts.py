"""Halts pass between 0.1.0 and today's code, on different machines."""

from tests.release.stages import WAITING

HALT = ("halt", "acme.toml")


def test_halts_of_either_release_stop_a_lead_on_the_other(office, release):
    today = office.zygote

    def run(zygote, *words, expect=0, **options):
        office.zygote = zygote
        return office.lead(*words, expect=expect, **options).text

    apply = ("offboard", "acme.toml", "--apply", "--key", "lead.key")
    run(release, *apply, expect=WAITING)
    run(today, *HALT, "--by", "operations")
    assert "for the halt" in run(release, *apply, expect=WAITING)

    run(release, *HALT, "--by", "counsel", "--reason", "Legal hold.")
    run(today, *HALT, "--lift", "--by", "operations")
    run(today, *HALT, "--lift", "--by", "operations", expect=2)
    assert "held by unnamed" in run(today, *apply, expect=WAITING)
    run(today, *HALT, "--lift", "--by", "counsel")
    run(today, *apply, expect=WAITING)
    assert "Legal hold." in office.approve(expect=0).text

    run(release, *HALT)
    run(release, *HALT, "--lift")
    assert "to approve the destroy" in run(today, *apply, expect=WAITING)
