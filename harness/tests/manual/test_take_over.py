"""docs/take-over.md, followed by a second lead."""

import shlex

import pytest

from tests.support.machines import Machine


@pytest.mark.follows("docs/take-over.md", commands=1)
def test_take_over(page, office):
    office.reach_the_shred()
    _, *arguments = shlex.split(page.take("--take-over"))

    Machine(office, "second").run(*arguments, input=office.typed, expect=0)

    assert office.key_state == "PendingDeletion"
