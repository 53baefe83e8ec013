<!--
  A quadruped of 12.7 kg, with a position servo in each of its twelve joints. The lengths of its limbs, its joints' ranges
  and its motors' torques follow the figures that Unitree publishes for its Go1. Its shapes and masses are rough.
  Its trunk, knees and feet can touch the floor, and its parts pass through each other.
-->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.004" integrator="implicitfast"/>

  <default>
    <geom type="capsule" contype="0" conaffinity="0" rgba="0.35 0.4 0.48 1"/>
    <joint axis="0 1 0" damping="0.5" armature="0.01" frictionloss="0.2"/>
    <position kp="35" forcerange="-23.7 23.7" inheritrange="1"/>
    <default class="hip">
      <joint axis="1 0 0" range="-0.86 0.86"/>
      <geom type="cylinder" size="0.045 0.02" zaxis="0 1 0" mass="0.6"/>
    </default>
    <default class="thigh">
      <joint range="-0.68 4.5"/>
      <geom fromto="0 0 0 0 0 -0.213" size="0.02" mass="1.05" rgba="0.55 0.62 0.72 1"/>
    </default>
    <default class="calf">
      <joint range="-2.8 -0.89"/>
      <geom fromto="0 0 0 0 0 -0.2" size="0.011" mass="0.15"/>
      <position forcerange="-35.5 35.5"/>
    </default>
    <default class="ball">
      <geom type="sphere" size="0.023" mass="0.04" contype="1" rgba="0.2 0.2 0.22 1"/>
    </default>
  </default>

  <asset>
    <texture type="skybox" builtin="flat" rgb1="0.8 0.88 0.95" rgb2="0.8 0.88 0.95" width="8" height="8"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.84 0.91 0.87" rgb2="0.72 0.82 0.77" width="128" height="128"/>
    <material name="tiles" texture="tiles" texrepeat="2 2" texuniform="true"/>
  </asset>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 0.05" conaffinity="1" material="tiles" rgba="1 1 1 1"/>
    <body name="trunk" pos="0 0 0.45">
      <light mode="trackcom" pos="0 0 3" directional="true"/>
      <freejoint name="trunk"/>
      <geom name="trunk" type="box" size="0.17 0.05 0.055" mass="5.2" contype="1" rgba="0.9 0.55 0.2 1"/>
      <site name="imu"/>
      <body name="front_right_hip" pos="0.188 -0.047 0" childclass="hip">
        <joint name="front_right_hip"/>
        <geom pos="0 -0.035 0"/>
        <body name="front_right_thigh" pos="0 -0.08 0" childclass="thigh">
          <joint name="front_right_thigh"/>
          <geom/>
          <body name="front_right_calf" pos="0 0 -0.213" childclass="calf">
            <joint name="front_right_calf"/>
            <geom/>
            <geom name="front_right_knee" class="ball"/>
            <geom name="front_right_foot" class="ball" pos="0 0 -0.213"/>
            <site name="front_right_foot" pos="0 0 -0.213"/>
          </body>
        </body>
      </body>
      <body name="front_left_hip" pos="0.188 0.047 0" childclass="hip">
        <joint name="front_left_hip"/>
        <geom pos="0 0.035 0"/>
        <body name="front_left_thigh" pos="0 0.08 0" childclass="thigh">
          <joint name="front_left_thigh"/>
          <geom/>
          <body name="front_left_calf" pos="0 0 -0.213" childclass="calf">
            <joint name="front_left_calf"/>
            <geom/>
            <geom name="front_left_knee" class="ball"/>
            <geom name="front_left_foot" class="ball" pos="0 0 -0.213"/>
            <site name="front_left_foot" pos="0 0 -0.213"/>
          </body>
        </body>
      </body>
      <body name="rear_right_hip" pos="-0.188 -0.047 0" childclass="hip">
        <joint name="rear_right_hip"/>
        <geom pos="0 -0.035 0"/>
        <body name="rear_right_thigh" pos="0 -0.08 0" childclass="thigh">
          <joint name="rear_right_thigh"/>
          <geom/>
          <body name="rear_right_calf" pos="0 0 -0.213" childclass="calf">
            <joint name="rear_right_calf"/>
            <geom/>
            <geom name="rear_right_knee" class="ball"/>
            <geom name="rear_right_foot" class="ball" pos="0 0 -0.213"/>
            <site name="rear_right_foot" pos="0 0 -0.213"/>
          </body>
        </body>
      </body>
      <body name="rear_left_hip" pos="-0.188 0.047 0" childclass="hip">
        <joint name="rear_left_hip"/>
        <geom pos="0 0.035 0"/>
        <body name="rear_left_thigh" pos="0 0.08 0" childclass="thigh">
          <joint name="rear_left_thigh"/>
          <geom/>
          <body name="rear_left_calf" pos="0 0 -0.213" childclass="calf">
            <joint name="rear_left_calf"/>
            <geom/>
            <geom name="rear_left_knee" class="ball"/>
            <geom name="rear_left_foot" class="ball" pos="0 0 -0.213"/>
            <site name="rear_left_foot" pos="0 0 -0.213"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="front_right_hip" joint="front_right_hip" class="hip"/>
    <position name="front_right_thigh" joint="front_right_thigh" class="thigh"/>
    <position name="front_right_calf" joint="front_right_calf" class="calf"/>
    <position name="front_left_hip" joint="front_left_hip" class="hip"/>
    <position name="front_left_thigh" joint="front_left_thigh" class="thigh"/>
    <position name="front_left_calf" joint="front_left_calf" class="calf"/>
    <position name="rear_right_hip" joint="rear_right_hip" class="hip"/>
    <position name="rear_right_thigh" joint="rear_right_thigh" class="thigh"/>
    <position name="rear_right_calf" joint="rear_right_calf" class="calf"/>
    <position name="rear_left_hip" joint="rear_left_hip" class="hip"/>
    <position name="rear_left_thigh" joint="rear_left_thigh" class="thigh"/>
    <position name="rear_left_calf" joint="rear_left_calf" class="calf"/>
  </actuator>

  <sensor>
    <gyro name="gyro" site="imu"/>
    <velocimeter name="local_linvel" site="imu"/>
    <contact name="front_right_contact" geom1="front_right_foot"/>
    <contact name="front_left_contact" geom1="front_left_foot"/>
    <contact name="rear_right_contact" geom1="rear_right_foot"/>
    <contact name="rear_left_contact" geom1="rear_left_foot"/>
  </sensor>

  <keyframe>
    <key name="home" qpos="0 0 0.288  1 0 0 0  0 0.9 -1.8  0 0.9 -1.8  0 0.9 -1.8  0 0.9 -1.8"
         ctrl="0 0.9 -1.8  0 0.9 -1.8  0 0.9 -1.8  0 0.9 -1.8"/>
  </keyframe>
</mujoco>
