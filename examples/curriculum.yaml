# A curriculum for CartPole-v1: the pole gets shorter, so it falls faster, and the motor gets less predictable.
environment_parameters:
  kinematics_integrator: semi-implicit
  tau: 0.02
  masscart:
    sampler_type: gaussian
    sampler_parameters:
      mean: 1.0
      st_dev: 0.05
  length:
    curriculum:
      - name: Slow pole
        value: 0.8
        completion_criteria:
          measure: reward
          threshold: 60
          min_lesson_length: 200
          signal_smoothing: true
      - name: Mixed poles
        value:
          sampler_type: uniform
          sampler_parameters:
            min_value: 0.4
            max_value: 0.8
        completion_criteria:
          measure: reward
          threshold: 150
          min_lesson_length: 200
          require_reset: true
      - name: Quick pole
        value: 0.3
  force_mag:
    curriculum:
      - name: Steady motor
        value: 10
        completion_criteria:
          measure: progress
          threshold: 0.6
      - name: Weak or strong motor
        value:
          sampler_type: multirangeuniform
          sampler_parameters:
            intervals: [[6, 9], [12, 13]]
