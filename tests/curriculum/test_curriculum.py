"""Tests reading a curriculum, completing its lessons, and resuming it."""

import copy
import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FIXTURES

import widestep
from widestep import Curriculum, MultiUniform, Normal, Uniform

SAMPLE = Path(__file__).parents[2] / "examples" / "curriculum.yaml"
TEXT = SAMPLE.read_text()
SECTION = "environment_parameters:\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("curricula") / "config.yaml"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Curriculum.from_yaml(path)

    return read


@pytest.fixture
def planned(read):
    """Return a function that makes a curriculum from the (values, criteria) of each parameter."""

    def lessons(values, criteria):
        return {"curriculum": [{"value": value, "completion_criteria": criteria} for value in values]}

    return lambda **plans: read(
        yaml.safe_dump({"environment_parameters": {name: lessons(*plan) for name, plan in plans.items()}})
    )


def started(curriculum, num_envs=4, task_id="CartPole-v1", **keywords):
    envs = widestep.make_vec(task_id, num_envs, **curriculum.params, **keywords)
    envs.reset(seed=0)
    return envs


def test_the_sample_runs_through_its_lessons():
    curriculum = Curriculum.from_yaml(SAMPLE)
    constants = {"kinematics_integrator": "semi-implicit", "tau": 0.02, "masscart": Normal(1, 0.05)}
    assert curriculum.params == constants | {"length": 0.8, "force_mag": 10}
    assert curriculum.lessons == dict.fromkeys(curriculum.params, 0)
    envs = started(curriculum)
    assert curriculum.update(envs, [500] * 1000) is True  # one lesson at a time, however good the returns
    assert curriculum.params == constants | {"length": Uniform(0.4, 0.8), "force_mag": 10}
    assert curriculum.update(envs, [500] * 1000, progress=0.7)
    assert curriculum.params == constants | {"length": 0.3, "force_mag": MultiUniform([(6, 9), (12, 13)])}
    assert curriculum.update(envs, [500] * 1000, progress=1) is False
    assert curriculum.lessons == dict.fromkeys(constants, 0) | {"length": 2, "force_mag": 1}


def test_the_threshold_must_be_exceeded_over_min_lesson_length_episodes(planned):
    curriculum = planned(length=([0.5, 1], {"threshold": 10, "min_lesson_length": 50, "signal_smoothing": False}))
    envs = started(curriculum)
    assert not curriculum.update(envs, [10] * 50)
    assert [curriculum.update(envs, [10.5]) for _ in range(50)] == [False] * 49 + [True]


@pytest.mark.parametrize(("smoothing", "passes_at"), [(True, 3), (False, 1)])
def test_smoothing_starts_from_the_first_mean(planned, smoothing, passes_at):
    # Smoothed: -110, -102.125, -100.16 and -99.66. From 0, the first would be -82.5.
    curriculum = planned(g=([9, 10], {"threshold": -100, "min_lesson_length": 20, "signal_smoothing": smoothing}))
    envs, advanced = started(curriculum, task_id="Acrobot-v1"), []
    for mean in (-110, -99.5, -99.5, -99.5):
        advanced.append(curriculum.update(envs, [mean] * 20))
        assert not any(curriculum.update(envs, []) for _ in range(9))  # these must not smooth again
    assert advanced.index(True) == passes_at


def test_a_new_lesson_is_judged_afresh_and_not_on_episodes_of_the_last(planned):
    curriculum = planned(length=([0.5, 0.6, 0.7], {"threshold": 100, "min_lesson_length": 10}))
    envs = started(curriculum, 8)
    assert curriculum.update(envs, [1e6] * 16)
    assert not curriculum.update(envs, [1e6] * 8 + [99] * 10)
    assert not curriculum.update(envs, [200] * 9)
    assert curriculum.update(envs, [200])


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize(("threshold", "passes"), [(-20.5, False), (-23.5, True)])
def test_a_large_batch_is_not_judged_on_its_shortest_episodes(planned, mode, threshold, passes):
    # Random CartPole episodes last 22.2 steps on average. With -1 a step, the first to end look the best.
    curriculum = planned(length=([0.5, 1], {"threshold": threshold, "min_lesson_length": 100}))
    envs = started(curriculum, 4096, autoreset_mode=mode, episode_stats=True)
    rng, seen = np.random.default_rng(0), []
    for _ in range(150):
        info = envs.step(rng.integers(2, size=4096))[4]
        returns = -info["episode"]["r"][info["_episode"]] if "episode" in info else []
        seen.extend(returns)
        if curriculum.update(envs, returns):
            break
    assert np.mean(seen[:4096]) > -20.5
    assert curriculum.lessons["length"] == passes


def test_episodes_that_one_parameter_cuts_short_do_not_pass_another(planned):
    curriculum = planned(
        g=([10, 9], {"measure": "progress", "threshold": 0.5, "require_reset": True}),
        m=([1, 2], {"threshold": -500}),  # random actions get about -1200, and five steps no less than -82
    )
    envs = widestep.make_vec("Pendulum-v1", 64)
    collector = widestep.Collector(envs, seed=0, curriculum=curriculum)
    collector.collect(2 * 201 + 4)
    assert curriculum.update(envs, [], progress=0.6)
    assert collector.collect(1).truncated.all()
    collector.collect(201)
    assert curriculum.lessons == {"g": 1, "m": 0}


def test_progress_is_remembered_until_the_lesson_is_long_enough(planned):
    curriculum = planned(length=([0.5, 1, 2], {"measure": "progress", "threshold": 0.5, "min_lesson_length": 3}))
    envs = started(curriculum)
    assert not curriculum.update(envs, [1, 1], progress=0.9)
    assert curriculum.update(envs, [1])
    assert not curriculum.update(envs, [1] * (4 + 2))
    assert curriculum.update(envs, [1])


@pytest.mark.parametrize("exact", [False, True])
def test_a_new_number_applies_from_each_envs_next_reset(planned, exact):
    curriculum = planned(length=([0.5, 0.3], {"measure": "progress", "threshold": 0.5}))
    envs, untouched = (started(curriculum, 40, exact=exact, autoreset_mode="SameStep") for _ in range(2))
    assert not curriculum.update(envs, [], progress=0.5)
    assert curriculum.update(envs, [], progress=0.51)
    rng, ended = np.random.default_rng(0), np.zeros(40, bool)
    while not ended.all():
        actions = rng.integers(2, size=40)
        observations, _, terminated, truncated, _ = envs.step(actions)
        np.testing.assert_array_equal(observations[~ended], untouched.step(actions)[0][~ended])
        assert not truncated.any()
        ended |= terminated
        lengths = envs.params["length"]
        np.testing.assert_array_equal(lengths, np.where(ended, 0.3, 0.5).astype(lengths.dtype))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_require_reset_truncates_running_episodes_on_their_next_step(planned, mode):
    curriculum = planned(length=([0.5, 1], {"measure": "progress", "threshold": 0, "require_reset": True}))
    envs = started(curriculum, autoreset_mode=mode)
    state = envs.get_state()
    wrapped = gymnasium.vector.VectorWrapper(envs)  # kept, as Gymnasium 1.2.2 closes the envs with it
    assert curriculum.update(wrapped, [], progress=0.1)
    np.testing.assert_array_equal(envs.get_state(), state)
    assert envs.step([0] * 4)[3].all()
    if mode == "Disabled":
        envs.reset()
    assert not envs.step([0] * 4)[3].any()
    assert (envs.params["length"] == 1).all()


def test_a_collector_applies_the_curriculum_and_updates_it(planned):
    curriculum = planned(length=([0.25, 1], {"threshold": 5, "min_lesson_length": 100}))
    envs = widestep.make_vec("CartPole-v1", 32)
    collector = widestep.Collector(envs, seed=0, curriculum=curriculum)
    assert (envs.params["length"] == 0.25).all()
    collector.collect(200)
    assert curriculum.lessons == {"length": 1}
    collector.collect(200)
    assert (envs.params["length"] == 1).all()


@pytest.mark.parametrize(
    ("name", "last", "error", "message"),
    [("lenght", 1, TypeError, "did you mean 'length'"), ("length", -1, ValueError, "lesson 2 .* length is -1")],
)
def test_a_lesson_that_does_not_suit_the_task_is_refused_at_the_start(planned, name, last, error, message):
    curriculum, envs = planned(**{name: ([0.7, 0.8, last], {"threshold": 0})}), widestep.make_vec("CartPole-v1", 2)
    with pytest.raises(error, match=message):
        widestep.Collector(envs, curriculum=curriculum)
    with pytest.raises(error, match=message):
        curriculum.update(envs, [])
    assert (envs.params["length"] == 0.5).all()


def test_checking_later_lessons_does_not_widen_the_spaces(planned):
    curriculum = planned(max_torque=([2, 50], {"threshold": 0}))
    envs = started(curriculum, task_id="Pendulum-v1")
    curriculum.update(envs, [])
    assert envs.single_action_space.high == 2


def test_a_failed_update_changes_nothing():
    curriculum = Curriculum.from_yaml(SAMPLE)
    envs, closed, good = started(curriculum), started(curriculum), [500] * 300
    closed.close()
    before = curriculum.__getstate__()
    for arguments, error, message in [
        ((envs, [*good, np.nan], 0.9), ValueError, r"returns\[300\] is nan"),
        ((envs, [good, good], 0.9), ValueError, "returns has shape"),
        ((envs, None), TypeError, "returns"),
        ((envs, good, np.nan), ValueError, "progress is nan"),
        ((envs, good, -1), ValueError, "progress is -1"),
        ((envs, good, "1"), TypeError, "progress"),
        ((None, good), TypeError, "needs widestep envs"),
        ((gymnasium.make_vec("CartPole-v1"), good), TypeError, "needs widestep envs"),
        ((widestep.make_vec("Pendulum-v1"), good), TypeError, "Pendulum-v1 has no parameter"),
        ((closed, good, 0.9), gymnasium.error.ClosedEnvironmentError, "close"),
    ]:
        with pytest.raises(error, match=message):
            curriculum.update(*arguments)
        assert curriculum.__getstate__() == before
    envs.reset()
    assert (envs.params["force_mag"] == 10).all()


def test_a_curriculum_pickled_at_any_moment_goes_on_the_same():
    kept, resumed = Curriculum.from_yaml(SAMPLE), Curriculum.from_yaml(SAMPLE)
    envs, rng = started(kept, 64), np.random.default_rng(0)
    for step in range(200):
        arguments = envs, rng.normal(step, 30, rng.integers(60)), step / 200
        resumed = pickle.loads(pickle.dumps(resumed))
        assert resumed.update(*arguments) == kept.update(*arguments)
        assert resumed.params == kept.params
    assert kept.lessons["length"] == 2


def test_a_new_collector_sets_its_first_episodes_aside_also_when_resuming(planned):
    curriculum = planned(length=([0.5, 1], {"threshold": 0}))
    envs = started(curriculum, 8)
    assert not curriculum.update(envs, [1] * 8)
    widestep.Collector(envs, curriculum=curriculum)
    assert not curriculum.update(envs, [1] * 15)
    assert curriculum.update(envs, [1])


def test_a_pickle_of_format_1_resumes():
    # The sample with 4 envs at progress 0.25, in its second lesson: a first mean of 100, and then 150 returns of 170.
    curriculum = pickle.loads((FIXTURES / "curriculum-1.pickle").read_bytes())
    assert curriculum.params["length"] == Uniform(0.4, 0.8)
    envs, weaker = started(curriculum), copy.copy(curriculum)
    assert not weaker.update(envs, [150] * 50)  # 0.75 * 165 + 0.25 * 100 is not above 150
    assert [curriculum.update(envs, [170]) for _ in range(50)] == [False] * 49 + [True]


def test_a_pickle_of_a_later_format_is_refused():
    state = Curriculum.from_yaml(SAMPLE).__getstate__() | {"version": 2}
    with pytest.raises(ValueError, match="format version 2"):
        Curriculum.__new__(Curriculum).__setstate__(state)


SAVED_OTHERWISE = {
    "BOM": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + TEXT).encode("utf-16-be"),
    "UTF-32": TEXT.encode("utf-32"),
    "Windows-1252": TEXT.replace("Slow pole", "Bâton lent # 12°").encode("cp1252"),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "no-break spaces": TEXT.replace(" ", "\N{NO-BREAK SPACE}"),
    "exponents": TEXT.replace("0.02", "2e-2").replace("200", "2E2").replace("0.8", "+.8"),
    "leading zero": TEXT.replace("60", "060"),
    "quotes": TEXT.replace("0.02", "'0.02'").replace("200", '"200"').replace("true", '"True"').replace("13", "'13'"),
    "yes and capitals": TEXT.replace("true", "yes").replace("gaussian", "Gaussian"),
    "other sections": f"behaviors:\n  Pole: !custom {{a: 1, a: 2}}\n{TEXT}torch_settings: [2001-99-99]\n",
    "behavior and seed": TEXT.replace("threshold: 60", "threshold: 60\n          behavior: Pole").replace(
        "mean: 1.0", "mean: 1.0\n      seed: 3"
    ),
    "constant sampler": TEXT.replace("0.02", "{sampler_type: constant, sampler_parameters: {value: 0.02}}"),
    "merges": "base: &base {min_lesson_length: 200, threshold: 1}\n"
    + TEXT.replace("min_lesson_length: 200", "<<: *base"),
}


@pytest.mark.parametrize("how", SAVED_OTHERWISE)
def test_files_as_people_save_them_read_as_the_clean_one(read, how):
    assert read(SAVED_OTHERWISE[how]).__getstate__() == read(TEXT).__getstate__()


@pytest.mark.parametrize("null", ["null", "~", "Null", ""])
def test_null_is_read_as_absent(read, null):
    last = f"value: 0.3\n        completion_criteria: {null}"
    assert read(TEXT.replace("value: 0.3", last).replace("Slow pole", null)).__getstate__() == read(TEXT).__getstate__()
    others = "default_settings: null\nbehaviors: {Pole: {trainer_type: ppo}}\ndebug: false\n"
    for curriculum in (read(f"{others}environment_parameters: {null}"), read(others)):
        assert curriculum.params == {}
        assert not curriculum.update(started(curriculum), [1.0] * 20, progress=1)


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("uniform", "max_value: 3", Uniform(0, 3)),
        ("uniform", "min_value: 0.5", Uniform(0.5, 1)),
        ("gaussian", "mean: 3", Normal(3, 1)),
        ("gaussian", "st_dev: 3, seed: -1", Normal(1, 3)),
        ("multirangeuniform", "", MultiUniform([(0, 1)])),
        ("constant", "", 0),
    ],
)
def test_a_samplers_defaults_are_those_of_ml_agents(read, kind, given, expected):
    assert read(f"{SECTION}  g: {{sampler_type: {kind}, sampler_parameters: {{{given}}}}}").params == {"g": expected}


@pytest.mark.parametrize(("mean", "passes"), [(0, False), (0.01, True)])
def test_the_default_threshold_is_0(planned, mean, passes):
    curriculum = planned(length=([0.5, 1], {"behavior": "Pole"}))
    assert curriculum.update(started(curriculum), [mean] * 8) is passes


def test_a_switch_can_be_a_constant(read):
    assert started(read(SECTION + "  sutton_barto_reward: true")).params["sutton_barto_reward"].all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (TEXT, "", "is empty"),
        (TEXT, "- 1", "the file is a list"),
        (TEXT, SECTION + "tau: 0.02", "environment_parameters is empty; is 'tau' meant to be indented"),
        (TEXT, "tau: 0.02", "lacks the key 'environment_parameters'"),
        ("0.02", "null", "tau is 'null'"),
        ("0.02", "{curriculum: [{value: 1, completion_criteria: null}, {value: 2}]}", "lacks the key 'completion_c"),
        ("0.02", "{sampler_type: uniform, sampler_parameters: {min_value: 2}}", "at most max_value, which is 1"),
        ("0.02", "{sampler_type: uniform, sampler_parameters: {max_value: -2}}", "at least min_value, which is 0"),
        (TEXT, TEXT + "---\n" + TEXT, "single document"),
        ("environment_parameters", "environment_params", "is 'environment_params' meant to be it"),
        ("  tau", "\ttau", "line 4"),
        ("0.02", "0.02\n  tau: 0.01", "line 5: environment_parameters has the key 'tau' twice"),
        ("0.02", "0,02", "line 4: environment_parameters.tau is '0,02', but must be a finite number"),
        ("0.02", ".nan", "tau is '.nan'"),
        ("0.02", "1e999", "tau is '1e999'"),
        ("0.02", "true", "tau is 'true'"),
        ("0.02", "[0.02]", "tau is a list"),
        ("0.02", '"\\UFFFFFFFF"', "cannot be read as YAML"),
        ("0.02", "!!python/object/apply:float ['0.02']", "tau has the tag"),
        ("0.02", "{curriculum: []}", "tau.curriculum has no lessons"),
        ("0.02", "{curiculum: []}", "did you mean 'curriculum'"),
        ("0.02", "{curriculum: [{value: 1}, {value: 2}]}", r"curriculum\[0\] lacks the key 'completion_criteria'"),
        ("semi-implicit", "rk4", "kinematics_integrator is 'rk4'"),
        ("semi-implicit", "{curriculum: [{value: euler}, {value: euler}]}", "must be a constant"),
        ("kinematics_integrator", "kinematic_integrator", "did you mean 'kinematics_integrator'"),
        ("gaussian", "beta", "sampler_type is 'beta'"),
        ("st_dev", "stdev", "did you mean 'st_dev'"),
        ("0.05", "-0.05", "st_dev is '-0.05'"),
        ("min_value: 0.4", "min_value: 0.9", r"length.curriculum\[1\].value.sampler_parameters.min_value is '0.9'"),
        ("[6, 9]", "[6, 7, 9]", r"intervals\[0\] has 3 entries"),
        ("[12, 13]", "[13, 12]", r"intervals\[1\]\[0\] is '13'"),
        ("[[6, 9], [12, 13]]", "[]", "has no intervals"),
        ("measure: progress", "measure: time", "measure is 'time'"),
        ("threshold: 0.6", "threshold: 60", "threshold is '60', but must be from 0 to 1"),
        ("threshold: 0.6", "threshold:", "threshold is empty"),
        ("200", "2.5", "min_lesson_length is '2.5'"),
        ("200", "-1", "min_lesson_length is '-1'"),
        ("require_reset: true", "require_reset: maybe", "require_reset is 'maybe'"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_entry_is_named(read, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(TEXT.replace(old, new, 1))


def test_the_size_limit_is_256_kib(read):
    assert read(TEXT.ljust(256 * 1024, "#")).params["tau"] == 0.02
    with pytest.raises(ValueError, match="limit of 256 KiB"):
        read(TEXT.ljust(256 * 1024 + 1, "#"))


def multiplied(first, each):
    """Return YAML with the anchors a0 to a25, each of which holds the one before it nine times."""
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} {each % (f'*a{n}, ' * 9)}\n" for n in range(25))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (multiplied("[1]", "[%s]") + SECTION + "  tau: *a25", "tau is a list"),
        (multiplied("{tau: 1}", "{<<: [%s]}") + SECTION + "  <<: *a25", "past 50000 entries"),
        (
            f"a: &a {{sampler_type: multirangeuniform, sampler_parameters: {{intervals: [&b [1, 2]{', *b' * 500}]}}}}\n"
            + SECTION
            + "".join(f"  p{n}: *a\n" for n in range(500)),
            "past 50000 entries",
        ),
        ("environment_parameters: &a {<<: *a}", "merges mappings more than 32 deep"),
        ("environment_parameters: &a {curriculum: *a}", "must be a list"),
        ("a: " + "[" * 100_000, "nests more than 32 deep"),
        ("- " * 100_000, "nests more than 32 deep"),
    ],
    ids=["lists", "merges", "intervals", "merges itself", "holds itself", "brackets", "dashes"],
)
def test_files_that_expand_without_bound_are_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_aliases_in_other_sections_are_never_expanded(read):
    assert read(multiplied("{a: 1}", "{<<: [%s]}") + TEXT).params["tau"] == 0.02


def test_a_path_is_required(tmp_path):
    with pytest.raises(FileNotFoundError):
        Curriculum.from_yaml(tmp_path / "missing.yaml")
    with pytest.raises(TypeError, match="path"):
        Curriculum.from_yaml(0)
    with pytest.raises(TypeError, match="from_yaml"):
        Curriculum(str(SAMPLE))


PIECES = [*"[]{}:,-#&*!|>'\"%?\n\t 09e.", "<<: ", "&a ", "*a", "!!set ", "null", "? [a]\n", "---\n"]
places = st.integers(0, len(TEXT))
pieces = st.sampled_from(PIECES).map(str.encode) | st.binary(max_size=3)


@settings(derandomize=True, deadline=None, max_examples=250, database=None)
@given(st.lists(st.tuples(places, st.integers(0, 12), pieces), max_size=3), st.none() | places)
def test_a_damaged_file_gives_a_curriculum_or_an_error_that_names_it(read, edits, end):
    data = TEXT.encode()
    for place, removed, piece in edits:
        data = data[:place] + piece + data[place + removed :]
    try:
        outcome = read(data[:end])
    except ValueError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert "config.yaml" in outcome
    else:
        assert pickle.loads(pickle.dumps(outcome)).params == outcome.params


def test_progress_can_be_given_while_a_collector_runs_in_the_background(tmp_path):
    (tmp_path / "c.yaml").write_text("""
environment_parameters:
  length:
    curriculum:
      - {value: 1.0, completion_criteria: {measure: progress, threshold: 0.5}}
      - {value: 0.25}
""")
    curriculum, envs = widestep.Curriculum.from_yaml(tmp_path / "c.yaml"), widestep.make_vec("CartPole-v1", 64)
    with widestep.prefetch({"pole": widestep.Collector(envs, curriculum=curriculum)}, steps=200) as stream:
        next(stream)
        curriculum.progress = 0.6
        curriculum.progress = 0.1
        for _ in range(5):
            next(stream)
    assert (curriculum.progress, set(envs.params["length"])) == (0.6, {0.25})
