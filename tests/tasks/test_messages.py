"""Tests the messages for a misspelt name, and for a flag or a number that is given as a string."""

import pytest

import widestep
from widestep._base.errors import suggestion
from widestep._tasks.built_in import BUILT_IN


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("lenght", "length"),
        ("gravty", "gravity"),
        ("gravitu", "gravity"),
        ("dtt", "dt"),
        ("frameSkip", "frame_skip"),
        ("learning-rate", "learning_rate"),
        ("lerning_rat", "learning_rate"),
        ("link_mass_1", "LINK_MASS_1"),
    ],
)
def test_a_misspelling_is_corrected(given, meant):
    assert suggestion(given, ["other", meant]) == f"did you mean {meant!r}?"


@pytest.mark.parametrize(
    ("given", "similar"),
    [
        ("mass_scale", "gear_scale"),
        ("normalize_advantage", "normalize"),
        ("clip_range_vf", "clip_range"),
        ("min_speed", "max_speed"),
        ("y_threshold", "x_threshold"),
        ("thigh_mass", "bthigh_mass"),
        ("LINK_MASS_3", "LINK_MASS_1"),
        ("Hopper-v4", "Hopper-v5"),
        ("gelu", "relu"),
        ("relu6", "relu"),
        ("posy", "posx"),
        ("dx", "dt"),
        ("", "g"),
    ],
)
def test_a_name_with_another_meaning_is_not_offered(given, similar):
    assert suggestion(given, ["other", similar]) == f"the choices are other, {similar}"


def test_a_task_without_its_version_gets_the_latest():
    with pytest.raises(ValueError, match="did you mean 'CartPole-v1'"):
        widestep.make_vec("cartpole")


@pytest.mark.parametrize("task", BUILT_IN, ids=lambda task: task.id)
def test_a_flag_or_a_number_in_a_string_is_shown_as_a_string(task):
    values = {name: column[0].item() for name, column in widestep.make_vec(task.id).params.items()}
    values |= {keyword.name: keyword.default for keyword in task.definition.keywords}
    values |= {"exact": False, "copy": True, "episode_stats": True, "max_episode_steps": 5, "num_threads": 1}
    for name, value in values.items():
        if not isinstance(value, str):
            for given in (str(value), [str(value)] * 2):
                with pytest.raises((TypeError, ValueError), match=name) as error:
                    widestep.make_vec(task.id, 2, **{name: given})
                assert repr(str(value)) in str(error.value)
