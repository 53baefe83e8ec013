"""What the reader of models accepts and refuses."""

import fnmatch
import runpy
import warnings
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
from physics_oracle import mujoco_rollout, state_errors, visited_states
from support import run_python

import widestep
from widestep._physics import coverage

GYMNASIUM_MODELS = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"
LISTS = coverage.IMPLEMENTED, coverage.HARMLESS, coverage.REFUSED


def arm(joint="", geom="", body="", rest=""):
    """An arm of two links over a floor. The arguments add attributes to the second link, and elements to the model."""
    return mujoco.MjModel.from_xml_string(f"""
        <mujoco>
          <worldbody>
            <geom name="floor" type="plane" size="1 1 1"/>
            <site name="post" pos="0 0 1"/>
            <body name="upper" pos="0 0 0.2">
              <joint name="shoulder" axis="0 1 0"/><geom size="0.05" pos="0.1 0 0"/>
              <body name="lower" pos="0.3 0 0" {body}>
                <joint name="elbow" axis="0 1 0" {joint}/><geom name="hand" size="0.1 0.1 0.1" pos="0.2 0 0" {geom}/>
                <site name="tip"/>
              </body>
            </body>
          </worldbody>
          {rest}
        </mujoco>""")


def tendon(attributes=""):
    return f'<tendon><fixed name="cord" {attributes}><joint joint="elbow" coef="2"/></fixed></tendon>'


def actuator(text):
    return {"rest": f"<actuator><{text} name='drive'/></actuator>"}


OBSTACLE = '<worldbody><geom name="rock" type="{}" size="0.1 0.1 0.1" pos="0.5 0 0"/></worldbody>'
STRING = '<tendon><spatial name="string" {}><site site="post"/><site site="tip"/></spatial></tendon>'
IMPLICIT_FAST = '<option integrator="implicitfast"/>'
HILLS = """
    <asset><hfield name="hills" nrow="3" ncol="3" size="1 1 0.1 0.1"/></asset>
    <worldbody><geom name="hills" type="hfield" hfield="hills"/></worldbody>"""
EQUALITY = '<equality><joint name="gears" joint1="shoulder" joint2="elbow"/></equality>'


def test_every_field_of_mujoco_is_in_exactly_one_list():
    def lists_with(name):
        return sum(any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns) for patterns in LISTS)

    assert len(coverage.all_fields()) > 500
    assert [name for name in coverage.all_fields() if lists_with(name) != 1] == []


def test_the_lists_name_no_field_that_mujoco_lacks():
    assert [each for patterns in LISTS for each in patterns if not fnmatch.filter(coverage.all_fields(), each)] == []


def test_a_field_from_a_later_mujoco_warns_if_it_is_set(monkeypatch):
    monkeypatch.setattr(coverage, "unknown_fields", lambda: ("body_gravcomp", "jnt_stiffness"))
    with pytest.warns(UserWarning, match="ignores them: jnt_stiffness$"):
        widestep.Physics(arm(joint='stiffness="1"'))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"joint": 'damping="1 2"'}, "polynomial stiffness or damping, in joint 'elbow'"),
        ({"body": 'gravcomp="1"'}, "gravity compensation, in body 'lower'"),
        ({"geom": 'adhesion="1"'}, "adhesion, in geom 'hand'"),
        ({"geom": 'surfacevel="1 0 0 0 0 0"'}, "moving surfaces, in geom 'hand'"),
        (
            {"rest": OBSTACLE.format("box") + '<option><flag nativeccd="disable"/></option>'},
            "the libccd collider",
        ),
        ({"rest": '<option integrator="implicit"/>'}, "its integrator, in <option>: choose one of Euler, RK4"),
        ({"geom": 'fluidshape="ellipsoid"', "rest": '<option density="1"/>'}, "ellipsoid fluid model, in geom 'hand'"),
        ({"rest": '<option noslip_iterations="2"/>'}, "the noslip solver"),
        ({"rest": '<option><flag sleep="enable"/></option>'}, "the flag sleep"),
        ({"rest": STRING.format('range="0 1"')}, "spatial tendons that exert a force, in tendon 'string'"),
        ({"rest": STRING.format("") + actuator("motor tendon='string'")["rest"]}, "spatial tendons that exert"),
        ({"rest": tendon('armature="1"')}, "a tendon's armature, in tendon 'cord'"),
        ({"rest": tendon('actuatorfrcrange="-1 1" actuatorfrclimited="true"')}, "a tendon's actuatorfrcrange"),
        ({"rest": tendon('stiffness="1 2"')}, "polynomial stiffness or damping, in tendon 'cord'"),
        (actuator("motor site='tip' refsite='post'"), "a refsite, .* in actuator 'drive'"),
        (actuator("adhesion body='lower' ctrlrange='0 1'"), "transmissions by .* a body, .* in actuator 'drive'"),
        (actuator("muscle joint='elbow' lengthrange='-1 1'"), "muscles, .* in actuator 'drive'"),
        ({"joint": 'type="ball"', **actuator("position joint='elbow'")}, "position servos on ball joints"),
        (actuator("motor joint='elbow' delay='0.01' nsample='3'"), "delayed controls, in actuator 'drive'"),
        ({"geom": 'gap="0.01"', "rest": HILLS}, "a gap in contacts with a height field, in geom 'hand'"),
        ({"rest": HILLS + '<contact><pair geom1="hand" geom2="hills" gap="0.01"/></contact>'}, "a gap .* in pair"),
        ({"rest": tendon('damping="-1"') + IMPLICIT_FAST}, "negative damping with implicitfast, in tendon 'cord'"),
        (
            {"rest": tendon() + actuator("velocity tendon='cord' kv='-1'")["rest"] + IMPLICIT_FAST},
            "feedback that can be positive, .* in actuator 'drive'",
        ),
        (
            {
                "joint": 'type="ball"',
                "rest": actuator("general joint='elbow' gaintype='affine' gainprm='0 0 -1'")["rest"] + IMPLICIT_FAST,
            },
            "feedback that can be positive, .* in actuator 'drive'",
        ),
    ],
)
def test_a_missing_feature_is_refused_by_name(changes, words):
    with pytest.raises(NotImplementedError, match=words):
        widestep.Physics(arm(**changes))


def test_all_the_missing_features_are_listed_at_once():
    with pytest.raises(NotImplementedError) as caught:
        widestep.Physics(arm(body='gravcomp="1"', geom='adhesion="1"', rest=tendon('armature="1"')))
    assert len(str(caught.value).splitlines()) == 4


@pytest.mark.parametrize(
    "rest",
    [
        EQUALITY + '<option><flag equality="disable"/></option>',
        OBSTACLE.format("box") + '<option><flag contact="disable"/></option>',
        tendon(),
        STRING.format(""),
        '<sensor><accelerometer site="tip"/></sensor>',
        '<option solver="CG" iterations="1" wind="5 0 0"/>',
        '<worldbody><body mocap="true" pos="0.5 0 0.1"><geom size="0.1" margin="0.02" gap="0.01"/></body></worldbody>',
    ],
)
def test_what_is_switched_off_or_has_no_effect_is_accepted(rest):
    model = arm(rest=rest)
    states = visited_states(model, 32, gap=40)
    assert (
        state_errors(widestep.Physics(model, exact=True).rollout(*states), mujoco_rollout(model, *states)).max() < 1e-9
    )


@pytest.mark.parametrize(
    "rest",
    [
        '<option actuatorgroupdisable="0"/>' + actuator("motor joint='elbow' forcerange='1 2'")["rest"],
        tendon() + actuator("damper tendon='cord' kv='3' ctrlrange='0 1'")["rest"] + IMPLICIT_FAST,
    ],
    ids=["a force range in a disabled group", "a damper on a tendon"],
)
def test_an_unusual_actuator_acts_as_in_mujoco(rest):
    model = arm(rest=rest)
    states = visited_states(model, 32)
    ours = widestep.Physics(model, exact=True).rollout(*states)
    assert state_errors(ours, mujoco_rollout(model, *states)).max() < 1e-9


def test_a_mesh_that_was_made_to_collide_after_compiling_is_refused():
    shape = 'vertex="0 0 0 1 0 0 0 1 0 0 0 1" face="0 2 1 0 1 3 0 3 2 1 2 3"'
    mesh = f'<asset><mesh name="rock" {shape} inertia="exact"/></asset>'
    model = arm(rest=mesh + '<worldbody><geom type="mesh" mesh="rock" contype="0" conaffinity="0"/></worldbody>')
    model.geom_contype[:] = 1
    with pytest.raises(NotImplementedError, match="without a convex hull"):
        widestep.Physics(model)


def test_a_body_may_have_the_name_that_an_unnamed_one_would_get():
    body = '<body {} pos="0 0 {}"><freejoint/><geom size="0.1" mass="{}"/></body>'
    bodies = body.format('name="unnamed2"', 0, 1) + body.format("", 1, 2) + body.format("", 2, 3)
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{bodies}</worldbody></mujoco>")
    states = model.qpos0, np.zeros(model.nv), np.zeros((1, 1, 0))
    result = widestep.Physics(model).rollout(*states, record=["cinert"], unnamed2_mass=5)
    assert result["cinert"][0, 0, :, 9].tolist() == [0, 5, 2, 3]


def test_an_edit_can_switch_off_the_collisions_of_a_whole_body():
    model = arm()
    states = visited_states(model, 32, gap=40)
    assert mujoco_rollout(model, *states)["cfrc_ext"][:, :, 2].any()
    model.body_contype[2] = model.body_conaffinity[2] = 0
    ours = widestep.Physics(model, exact=True).rollout(*states)
    assert state_errors(ours, mujoco_rollout(model, *states)).max() < 1e-9


@pytest.mark.parametrize(
    "name", ["half_cheetah", "hopper", "walker2d_v5", "reacher", "inverted_pendulum", "inverted_double_pendulum"]
)
def test_gymnasiums_planar_models_run_too(name):
    model = mujoco.MjModel.from_xml_path(str(GYMNASIUM_MODELS / f"{name}.xml"))
    states = visited_states(model, 100)
    found = state_errors(widestep.Physics(model).rollout(*states), mujoco_rollout(model, *states))
    assert np.quantile(found, 0.95) < 1e-4


@pytest.mark.parametrize(
    ("bodies", "words"),
    [
        ("<body/>" * 1024, "1,025 bodies, but the limit is 1,024"),
        ('<body><freejoint/><geom size="1"/></body>' * 43, "258 dofs, but the limit is 256"),
        ('<geom size="1"/>' * 4097, "4,097 geoms, but the limit is 4,096"),
        (("<body><freejoint/>" + '<geom size="1"/>' * 200 + "</body>") * 2, "40,000 pairs .* the limit is 32,768"),
        ('<geom size="1"/>', "has no joints"),
    ],
    ids=["bodies", "dofs", "geoms", "pairs", "nothing"],
)
def test_limits(bodies, words):
    with pytest.raises(ValueError, match=words):
        widestep.Physics(mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{bodies}</worldbody></mujoco>"))


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("geom_pos", np.nan, "is nan, but must be finite"),
        ("dof_frictionloss", np.nan, "is nan, but must be finite"),
        ("dof_armature", np.inf, "is inf, but must be finite"),
        ("jnt_range", np.nan, "is nan, but must be a number"),
        ("body_mass", -1, "must not be negative"),
        ("geom_gap", -0.01, "must not be negative"),
        ("geom_quat", 0, "must be 1"),
        ("jnt_axis", 1, "must be 1"),
        ("geom_condim", 2, "is 2, but must be one of"),
    ],
)
def test_an_edit_that_makes_no_sense_is_refused(field, value, words):
    model = arm()
    getattr(model, field)[1] = value
    with pytest.raises(ValueError, match=rf"{field}\[1.*{words}"):
        widestep.Physics(model)


@pytest.mark.parametrize(
    ("field", "index", "value", "words"),
    [
        ("hfield_data", 4, 1.5, "from 0 to 1"),
        ("hfield_data", 4, -0.5, "from 0 to 1"),
        ("hfield_size", (0, 0), 0, "be positive"),
        ("hfield_nrow", 0, 4, "fit in hfield_data"),
        ("geom_type", 0, 1, "the index of a height field"),
        ("geom_type", 2, 7, "the index of a mesh"),
        ("actuator_trnid", (0, 0), 1, "the index of a tendon"),
        ("actuator_actadr", 0, 1, "the index of an activation"),
        ("eq_obj1id", 0, -1, "the index of a joint"),
        ("eq_data", (1, slice(6, 10)), 0, r"quaternion in eq_data\[1\] is 0"),
    ],
)
def test_an_edit_of_terrain_or_of_a_reference_that_makes_no_sense_is_refused(field, index, value, words):
    drive = actuator("general tendon='cord' dyntype='filter'")["rest"]
    model = arm(rest=HILLS + tendon() + drive + EQUALITY + '<equality><weld body1="lower"/></equality>')
    widestep.Physics(model)
    getattr(model, field)[index] = value
    with pytest.raises(ValueError, match=words):
        widestep.Physics(model)


def test_an_unknown_option_is_refused():
    model = arm()
    model.opt.fricmix = 5
    with pytest.raises(ValueError, match=r"opt\.fricmix is 5, but must be one of"):
        widestep.Physics(model)


def test_what_is_not_a_model(tmp_path):
    (tmp_path / "broken.xml").write_text("<mujoco><worldbody><bodyy/></worldbody></mujoco>")
    for model, error, words in [
        (tmp_path / "broken.xml", ValueError, "(?s)cannot read .*broken.xml.*bodyy"),
        (tmp_path / "absent.xml", FileNotFoundError, "absent.xml"),
        ("<mujoco/>", ValueError, "from_xml_string"),
        (mujoco.MjData(arm()), TypeError, "not MjData"),
    ]:
        with pytest.raises(error, match=words):
            widestep.Physics(model)


def test_without_mujoco_the_3d_features_say_what_to_install():
    output = run_python("""
        import sys
        sys.modules["mujoco"] = None
        import gymnasium, widestep
        for task in widestep.task_ids():
            widestep.make_vec(task)
        for make in (widestep.make_vec, widestep.Physics, widestep.PPO, lambda id: gymnasium.make(f"widestep/{id}")):
            try:
                make("Ant-v5")
            except ImportError as error:
                print(error)
    """)
    assert output.count("widestep[mujoco]") == 4


def test_a_mujoco_that_is_too_old_counts_as_missing(tmp_path):
    (tmp_path / "mujoco.py").write_text('__version__ = "3.3.0"')
    (tmp_path / "mujoco-3.3.0.dist-info").mkdir()
    (tmp_path / "mujoco-3.3.0.dist-info" / "METADATA").write_text("Name: mujoco\nVersion: 3.3.0\n")
    output = run_python(f"""
        import sys
        sys.path.insert(0, {str(tmp_path)!r})
        import widestep
        for task in widestep.task_ids():
            widestep.make_vec(task)
        try:
            widestep.make_vec("Ant-v5")
        except ImportError as error:
            print(error)
    """)
    assert "needs MuJoCo 4.2 or later, not 3.3.0" in output


def test_the_fuzzer_finds_nothing_in_its_first_models():
    path = Path(__file__).parents[2] / "tools" / "fuzz_models.py"
    fuzzer = runpy.run_path(str(path))
    attributes = fuzzer["schema"]()
    with warnings.catch_warnings(action="ignore"):
        outcomes = [fuzzer["outcome_of"](fuzzer["odd_model"](seed, attributes)[0]) for seed in range(15)]
    assert outcomes.count("the same") > 7
    assert not [outcome for outcome in outcomes if outcome.startswith("wrong")]
