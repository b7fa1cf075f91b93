"""Asking the witness for its verdict, when the scenario knows what it must be."""

import msgspec
from pytest_bdd import parsers, then

from lastrites.errors import UnavailableError
from lastrites.model.observations import Judgement, Verdict
from lastrites.rehearsal.game_day import GameDay
from lastrites.witness.verdict import describe_causes


@then(parsers.re(r'the witness says "(?P<verdict>[a-z]+)"'), target_fixture="judgement")
def says(day: GameDay, verdict: str) -> Judgement:
    """It probes, takes a new inventory, and must reach exactly this verdict."""
    day.case.expected = msgspec.convert(verdict, Verdict)
    judgement = day.verifier.reach_verdict()
    message = (
        f"the witness says {judgement.verdict}: {describe_causes(judgement.causes) or 'nothing is amiss'}"
    )
    if judgement.verdict == "inconclusive" != verdict:
        raise UnavailableError(message)
    assert judgement.verdict == verdict, message
    return judgement


@then(parsers.parse('the witness says "{verdict}", because of "{cause}"'), target_fixture="judgement")
def says_because(day: GameDay, verdict: str, cause: str) -> Judgement:
    """One of the causes that it gives must have this code."""
    judgement = says(day, verdict)
    assert cause in {given.code for given in judgement.causes}, (
        f"its causes: {describe_causes(judgement.causes)}"
    )
    return judgement


@then("it names what was staged")
def names_it(judgement: Judgement, staged_resource: str) -> None:
    """By its ARN; for an object, by its bucket's."""
    named = any(cause.detail.startswith(f"{staged_resource}: ") for cause in judgement.causes)
    assert named, f"no cause names {staged_resource}"
