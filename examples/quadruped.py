"""A quadruped learns to follow a commanded speed and turn. Its policy is then tested in MuJoCo itself, and exported.

    python examples/quadruped.py
    python examples/quadruped.py --rough    # On hills and bumps, with a scan of the ground

This writes quadruped.npz, quadruped.onnx and quadruped.mp4. It needs the extras `mujoco`, `numba` and `video`, and for
ONNX also the packages torch, onnx and onnxscript. To watch the policy in MuJoCo's viewer, run this in examples/:

    widestep play quadruped:Trot-v0 --policy quadruped.npz --physics mujoco --window
"""

import argparse
import math
import time
from pathlib import Path

import mujoco
import numpy as np
from gymnasium.spaces import Box, Dict

import widestep

LEGS = "front_right", "front_left", "rear_right", "rear_left"
STEP_SECONDS = 0.02  # The policy acts 50 times a second.
MAX_COMMAND = np.array([1.0, 0.5, 1.0])  # These are forward and sideways speeds in m/s, and a turn in rad/s.
ACTION_SCALE = 0.6  # An action of 1 moves a joint's target this many radians from the standing pose.

# In a trot, the legs on each diagonal swing together.
STRIDES_PER_SECOND = 2.5
LEG_PHASES = np.array([0.0, 0.5, 0.5, 0.0])
SWING_HEIGHT = 0.07

# These are the standard deviations of the noise in the gyro, the tilt, and the joints' angles and speeds.
NOISE = np.repeat([0.1, 0.02, 0.01, 0.5], [3, 3, 12, 12])

# On rough ground, the robot sees how far it is above these points. They are metres ahead of it and to its left.
SCAN_POINTS = np.array([(ahead, left) for ahead in (-0.3, -0.15, 0, 0.15, 0.3) for left in (-0.15, 0, 0.15)])

# Each term of the reward is a field of the state, so that `history` reports its mean. Each has a weight in `params`.
WEIGHTS = {
    "speed": 1.5,
    "turn": 0.7,
    "gait": 0.6,
    "wobble": -1.0,
    "slip": -0.1,
    "posture": -0.3,
    "effort": -1e-4,
    "jerk": -0.03,
}


def trot_task(id, model, foot_sites, contact_sensors):
    """Return the task for a quadruped that has a keyframe "home", and the sensors "gyro" and "local_linvel"."""
    HOME, TRUNK = model.key("home").qpos, model.body("trunk").id
    GYRO, VELOCITY = model.sensor("gyro").adr[0], model.sensor("local_linvel").adr[0]
    FEET = np.array([model.site(name).id for name in foot_sites])
    CONTACTS = np.array([model.sensor(name).adr[0] for name in contact_sensors])
    IS_ROUGH = model.nhfield > 0  # Its one height field must be square, and lie at the origin.
    HEIGHTS = model.hfield(0).data * model.hfield(0).size[2] if IS_ROUGH else np.zeros((2, 2))
    HALF_WIDTH, SCANS = model.hfield(0).size[0] if IS_ROUGH else 1.0, len(SCAN_POINTS) * IS_ROUGH

    def height_over_ground(x, y, z):
        if not IS_ROUGH:
            return z
        cells = len(HEIGHTS) - 1
        u = min(max((x / HALF_WIDTH + 1) / 2, 0.0), 0.9999) * cells
        v = min(max((y / HALF_WIDTH + 1) / 2, 0.0), 0.9999) * cells
        column, row = int(u), int(v)
        near = HEIGHTS[row, column] + (u - column) * (HEIGHTS[row, column + 1] - HEIGHTS[row, column])
        far = HEIGHTS[row + 1, column] + (u - column) * (HEIGHTS[row + 1, column + 1] - HEIGHTS[row + 1, column])
        return z - (near + (v - row) * (far - near))

    def reset(s, p, rng):
        s.qpos[:] = HOME
        if IS_ROUGH:  # It is dropped anywhere near the middle.
            s.qpos[:2] = rng.uniform(-HALF_WIDTH / 4, HALF_WIDTH / 4, 2)
            s.qpos[2] += 0.05 - height_over_ground(s.qpos[0], s.qpos[1], 0.0)
        s.qpos[7:] += rng.uniform(-0.1, 0.1, 12)
        mujoco.mju_axisAngle2Quat(s.qpos[3:7], np.array([0.0, 0.0, 1.0]), rng.uniform(-math.pi, math.pi))
        s.command[:] = rng.uniform(-MAX_COMMAND, MAX_COMMAND)
        s.is_delayed = rng.random() < 0.5  # In half of the episodes, each action reaches the motors one step late.

    def control(s, action, p, rng):
        for joint in range(12):
            s.ctrl[joint] = HOME[7 + joint] + ACTION_SCALE * (s.last_action[joint] if s.is_delayed else action[joint])
        for leg in range(4):
            s.last_feet[leg] = s.site_xpos[FEET[leg]]

        # About every four seconds, something shoves the trunk for a tenth of a second.
        if s.time >= s.push_ends:
            s.xfrc_applied[TRUNK] = 0
            if rng.random() < STEP_SECONDS / 4:
                s.xfrc_applied[TRUNK, :2] = rng.uniform(-p.max_push, p.max_push, 2)
                s.push_ends = s.time + 0.1

    def step(s, action, p, rng):
        velocity, spin = s.sensordata[VELOCITY : VELOCITY + 3], s.sensordata[GYRO : GYRO + 3]
        up = s.xmat[TRUNK, 6:]  # This is the world's z, in the trunk's axes.
        s.speed_error = math.hypot(velocity[0] - s.command[0], velocity[1] - s.command[1])
        s.speed = math.exp(-4 * s.speed_error**2) - 0.3 * s.speed_error
        s.turn = math.exp(-4 * (spin[2] - s.command[2]) ** 2)
        s.wobble = velocity[2] ** 2 + 0.05 * (spin[0] ** 2 + spin[1] ** 2) + 5 * (up[0] ** 2 + up[1] ** 2)

        s.gait = s.slip = 0.0
        for leg in range(4):
            foot, touches = s.site_xpos[FEET[leg]], s.sensordata[CONTACTS[leg]] > 0
            swing = math.sin(2 * math.pi * (STRIDES_PER_SECOND * s.time + LEG_PHASES[leg]))
            height_error = height_over_ground(foot[0], foot[1], foot[2]) - 0.02 - SWING_HEIGHT * max(swing, 0.0)
            s.gait += (math.exp(-((height_error / 0.03) ** 2)) + (touches == (swing < 0))) / 8
            if touches:
                moved = math.hypot(foot[0] - s.last_feet[leg, 0], foot[1] - s.last_feet[leg, 1])
                s.slip += (moved / STEP_SECONDS) ** 2

        height = height_over_ground(s.qpos[0], s.qpos[1], s.qpos[2])
        s.posture = 20 * (height - HOME[2]) ** 2
        s.effort = s.jerk = 0.0
        for joint in range(12):
            s.posture += (1.0 if joint % 3 == 0 else 0.1) * (s.qpos[7 + joint] - HOME[7 + joint]) ** 2
            s.effort += s.actuator_force[joint] ** 2
            s.jerk += (action[joint] - s.last_action[joint]) ** 2

        # `observe` has no rng, so the noise that it adds is drawn here.
        for k in range(len(NOISE)):
            s.noise[k] = rng.normal(0.0, p.noise_scale * NOISE[k])
        s.last_action[:] = action
        if rng.random() < STEP_SECONDS / 5:
            s.command[:] = rng.uniform(-MAX_COMMAND, MAX_COMMAND)

        reward = p.speed_weight * s.speed + p.turn_weight * s.turn + p.gait_weight * s.gait
        reward += p.wobble_weight * s.wobble + p.slip_weight * s.slip + p.posture_weight * s.posture
        reward += p.effort_weight * s.effort + p.jerk_weight * s.jerk
        has_fallen = up[2] < 0.5 or height < 0.5 * HOME[2]
        return max(reward, 0.0), has_fallen  # With negative rewards, falling over at once would pay.

    def observe(s, p, out):
        # The actor sees only what a real robot could measure.
        out.sensors[0:3] = s.sensordata[GYRO : GYRO + 3]
        out.sensors[3:6] = s.xmat[TRUNK, 6:]
        out.sensors[6:18] = s.qpos[7:] - HOME[7:]
        out.sensors[18:30] = s.qvel[6:]
        out.sensors[:30] += s.noise
        out.sensors[30:42] = s.last_action
        out.sensors[42:45] = s.command
        angle = 2 * math.pi * STRIDES_PER_SECOND * s.time
        out.sensors[45:47] = math.sin(angle), math.cos(angle)
        heading = math.atan2(s.xmat[TRUNK, 3], s.xmat[TRUNK, 0])
        cos, sin = math.cos(heading), math.sin(heading)
        for k in range(SCANS):
            ahead, left = SCAN_POINTS[k, 0], SCAN_POINTS[k, 1]
            x, y = s.qpos[0] + cos * ahead - sin * left, s.qpos[1] + sin * ahead + cos * left
            out.sensors[47 + k] = height_over_ground(x, y, s.qpos[2]) - HOME[2]

        # The critic also sees what only the simulator knows.
        out.hidden[0:3] = s.sensordata[VELOCITY : VELOCITY + 3]
        out.hidden[3] = height_over_ground(s.qpos[0], s.qpos[1], s.qpos[2])
        out.hidden[4:7] = s.is_delayed, p.friction_scale, p.trunk_mass
        for leg in range(4):
            out.hidden[7 + leg] = s.sensordata[CONTACTS[leg]] > 0

    return widestep.Task(
        id,
        model=model,
        frame_skip=round(STEP_SECONDS / model.opt.timestep),
        state={
            "command": (float, 3),
            "last_action": (float, 12),
            "last_feet": (float, (4, 3)),
            "noise": (float, len(NOISE)),
            "is_delayed": bool,
            "push_ends": float,
            "speed_error": float,
            **dict.fromkeys(WEIGHTS, float),
        },
        params={"noise_scale": 1.0, "max_push": 40.0, **{f"{name}_weight": WEIGHTS[name] for name in WEIGHTS}},
        info=("speed_error", *WEIGHTS),
        reset=reset,
        control=control,
        step=step,
        observe=observe,
        observation_space=Dict(sensors=Box(-np.inf, np.inf, (47 + SCANS,)), hidden=Box(-np.inf, np.inf, (11,))),
        action_space=Box(-1.0, 1.0, (12,)),
        max_episode_steps=500,
    )


def on_rough_ground(path):
    """Return the model with a height field for its floor: hills of 30 cm a few metres apart, with bumps of 5 cm."""
    nodes, half_width = 257, 16
    waves = np.sin(np.linspace(-half_width, half_width, nodes) * 2 * np.pi / 5)
    heights = 0.15 * (1 + np.outer(waves, waves)) + np.random.default_rng(0).uniform(0, 0.05, (nodes, nodes))
    spec = mujoco.MjSpec.from_file(path)
    size = half_width, half_width, heights.max(), 1
    spec.add_hfield(name="ground", nrow=nodes, ncol=nodes, size=size, userdata=heights.ravel())
    spec.geom("floor").type, spec.geom("floor").hfieldname = mujoco.mjtGeom.mjGEOM_HFIELD, "ground"
    return spec.compile()


def register(id, model):
    widestep.register(trot_task(id, model, [f"{leg}_foot" for leg in LEGS], [f"{leg}_contact" for leg in LEGS]))
    return id


PATH = str(Path(__file__).with_name("quadruped.xml"))
MODEL = mujoco.MjModel.from_xml_path(PATH)
register("Trot-v0", MODEL)

NUM_ENVS = 512  # A thread takes at least 64 envs, so these keep eight cores busy.
# The policy begins with less noise than it would by default, since wild actions only throw a quadruped over.
SETTINGS = {"actor_keys": ["sensors"], "log_std_init": -0.9, "ent_coef": 0.003}


def train(task_id="Trot-v0", seed=0, steps=6_000_000):
    """Return an agent that has learned on robots of many masses, on floors of many frictions."""
    envs = widestep.make_vec(
        task_id,
        NUM_ENVS,
        trunk_mass=widestep.Uniform(4.5, 7.0),
        mass_scale=widestep.Uniform(0.9, 1.1),
        friction_scale=widestep.Uniform(0.5, 1.25),
    )
    return widestep.PPO(envs, seed=seed, **SETTINGS).learn(steps)


def score(task_id, policy, episodes=20, physics="mujoco"):
    """Return the mean error in speed in m/s, and the share of the episodes that end in a fall."""
    envs = widestep.make_vec(task_id, episodes, physics=physics)
    rollout = widestep.Collector(envs, policy, seed=1).collect(500)
    is_first_episode = rollout.episode_steps == np.arange(500)[:, None]
    falls = np.count_nonzero(rollout.terminated & is_first_episode)
    return rollout.info["speed_error"][is_first_episode].mean(), falls / episodes


def export(policy, path, size=47):
    """Write the policy as an ONNX model, whose one input is a batch of `sensors`."""
    import torch

    torch.onnx.export(
        policy.to_torch(),
        (),
        path,
        kwargs={"input": {"sensors": torch.zeros(2, size)}},
        input_names=["sensors"],
        dynamic_shapes={"input": {"sensors": {0: torch.export.Dim.DYNAMIC}}},
        external_data=False,
        verbose=False,
    )


def record(task_id, policy, path):
    """Write a video of four robots for five seconds. It shows a flat floor, even if they walk on hills."""
    with widestep.VideoRecorder(widestep.make_vec(task_id, 4), path) as envs:
        widestep.Collector(envs, policy, seed=0).collect(250)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rough", action="store_true", help="walk on a height field")
    arguments = parser.parse_args()
    task_id = register("RoughTrot-v0", on_rough_ground(PATH)) if arguments.rough else "Trot-v0"

    start = time.perf_counter()
    agent = train(task_id, seed=arguments.seed)
    print(f"Trained for {agent.num_timesteps:,} steps in {time.perf_counter() - start:.0f} s. The reward's terms are:")
    for name, weight in WEIGHTS.items():
        print(f"  {name:8} {weight * agent.history[f'info/{name}'][-1]:6.3f}")
    policy = agent.policy()
    policy.save("quadruped.npz")

    error, falls = score(task_id, policy)
    print(f"In MuJoCo, the mean error in speed is {error:.3f} m/s, and {falls:.0%} of the episodes end in a fall.")
    export(policy, "quadruped.onnx", 47 + len(SCAN_POINTS) * arguments.rough)
    record(task_id, policy, "quadruped.mp4")
    if error > (0.2 if arguments.rough else 0.15) or falls > (0.1 if arguments.rough else 0.05):
        raise SystemExit("The policy falls short.")


if __name__ == "__main__":
    main()
