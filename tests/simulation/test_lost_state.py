"""A few seeds of the simulation whose state is lost again and again."""

import pytest

from tests.simulation.forgetful import ForgetfulSimulation, Product, Replaying
from tests.simulation.run import Violation


@pytest.mark.parametrize("seed", range(2))
def test_a_state_rebuilt_from_the_observations_keeps_every_promise(seed):
    assert ForgetfulSimulation(seed, Replaying).run()["rows"] > 0


@pytest.mark.parametrize("seed", [2, 204, 215, 304])
def test_a_state_worked_back_from_the_verdicts_admits_no_refused_row_and_loses_none(seed):
    assert ForgetfulSimulation(seed, Product).run()["rows"] > 0


def test_hindsight_bears_a_first_era_whose_shape_was_lost():
    """It runs to its end. Rows of the table that the simulation never admits are left waiting."""
    with pytest.raises(Violation, match="lost row"):
        ForgetfulSimulation(1042, Product).run()
