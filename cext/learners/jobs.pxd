# The jobs that the learners hand to their kernels. A kernel does one item of one job, on any thread.

from libc.stdint cimport int32_t, uint8_t
from nn.training cimport Mlp, NetworkInputs
from runtime.threads cimport Kernel, Watch


cdef enum:  # This is the order of PPO's two networks.
    ACTOR, CRITIC

cdef enum:  # These are the distributions that PPO's actions can have.
    CATEGORICAL, GAUSSIAN, BERNOULLI

cdef enum:  # These are the metrics that PPO's update reports, in the order of LOSS_METRICS in Python.
    POLICY_LOSS, VALUE_LOSS, ENTROPY, APPROX_KL, CLIP_FRACTION, METRIC_COUNT

# PPO's two networks, and the distribution that the actor's outputs describe.
cdef struct ActorCritic:
    const Mlp* actor  # Its extra parameters are a Gaussian's log standard deviations.
    const Mlp* critic
    int distribution
    Py_ssize_t components  # The number of components in an action.
    const Py_ssize_t* choices  # The number of actor outputs for each component.
    float* loss_rows  # Each thread has three (outputs, TILE) arrays, for `LossRows`.

# PPO's training data. Each array has a row for each sample.
cdef struct Samples:
    NetworkInputs observations[2]  # The actor may see less than the critic.
    const float* actions  # (samples, components). A discrete choice is stored as its index.
    const uint8_t* masks  # (samples, outputs), or null.
    const float* log_probs  # The log-probabilities under the policy that collected the samples.
    const float* advantages
    const float* returns
    const float* values  # The critic's values before the update, or null if they are not clipped.

cdef struct LossSettings:
    float clip_range, clip_range_vf, ent_coef, vf_coef

# Computes PPO's gradients for one minibatch. An item is one network on one group, and the actor's items come first.
cdef struct GradientJob:
    const ActorCritic* model
    Watch* watch
    Samples samples
    LossSettings settings
    const int32_t* minibatch  # The indices of the minibatch's samples.
    Py_ssize_t count, groups, group_size  # The last group may have fewer than `group_size` samples.
    float advantage_mean, advantage_scale  # The loss sees (advantage - mean) * scale.
    float* inverse_std  # For a Gaussian, this has exp(-log_std) for each component.
    double* metrics  # (items, METRIC_COUNT). Each item writes its share of the minibatch's means.

# A replay buffer. Each record has an observation, an action, the next observation, the reward, and then 0 if the
# episode terminated or else 1. A discrete action is its index.
cdef struct Replay:
    NetworkInputs records  # Its mean and scale cover an observation, and then a continuous action.
    Py_ssize_t count, record_size, observation_size, action_size
    const uint8_t* forbidden  # (records, choices) flags of the choices that are masked in the next state, or null.

cdef enum:  # These are the metrics that a ReplayJob reports.
    CRITIC_LOSS, ACTOR_LOSS, LOG_PROB, REPLAY_METRIC_COUNT

# Computes the gradients of the critics, or of the actor, for one batch from a replay buffer. An item is one group.
cdef struct ReplayJob:
    Watch* watch
    Replay replay
    const double* draws  # Each sample is the record that lies this fraction of the way through the buffer.
    const float* noise  # Normal draws, as a row of `count` for each component of an action. A tile of padding follows.
    Py_ssize_t count, group_size
    const Mlp* actor
    const Mlp* next_actor  # This chooses the actions in the next states.
    const Mlp* critics[2]  # DQN has only one.
    const Mlp* target_critics[2]
    bint is_gaussian  # SAC's actor is, and TD3's is not.
    float gamma, ent_coef, target_noise, target_noise_clip
    float* rows  # Each thread has `rows_size` floats of scratch memory.
    Py_ssize_t rows_size
    double* metrics  # (items, REPLAY_METRIC_COUNT). Each item writes its share of the batch's means.

# One backend's kernels.
cdef struct LearnerKernels:
    Kernel ppo, critics, actor, dqn
