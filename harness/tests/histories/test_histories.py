"""A few fixed histories. `python -m tests.histories FIRST COUNT` plays many more."""

import pytest

from tests.histories.history import History
from tests.histories.in_process import InProcess
from tests.histories.oracle import ViolationError
from tests.histories.resources import NEIGHBOUR, TENANT


@pytest.mark.parametrize("seed", [0, 1, 6, 13])
def test_a_history_keeps_the_three_properties(seed, controls, tmp_path):
    history = History(seed, InProcess(), controls, tmp_path)
    try:
        history.play()
    except ViolationError as violation:
        violation.add_note(history.transcript(with_output=False))
        raise


def test_the_oracle_objects_to_data_that_reads_until_it_is_declared(controls, tmp_path):
    history = History(0, InProcess(), controls, tmp_path)
    world, oracle = history.world, history.commands.oracle
    world.put(world.data, TENANT, None)
    world.office.kms.schedule_key_deletion(KeyId=world.key)
    world.read_key_state()

    for code in ("locked", "aws-key"):
        with pytest.raises(ViolationError, match="though data reads"):
            oracle.check_certificate("blocked")
        history.file.exceptions.append({"resource": world.data.arn, "code": code})
    oracle.check_certificate("blocked")


def test_the_oracle_objects_to_a_shred_that_reaches_a_neighbour(controls, tmp_path):
    history = History(0, InProcess(), controls, tmp_path)
    world = history.world
    world.put(world.data, NEIGHBOUR, world.key)
    world.office.kms.schedule_key_deletion(KeyId=world.key)

    with pytest.raises(ViolationError, match="another's made unreadable"):
        history.commands.oracle.check_harm()
