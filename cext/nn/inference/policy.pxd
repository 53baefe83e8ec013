# The structs that describe a policy to the kernels. policies.pyx fills them.

from libc.stdint cimport int64_t, uint8_t
from simd.streams cimport Stream


cdef enum:  # These are the dtypes of the observations and actions that kernels read and write.
    UINT8, INT8, UINT16, INT16, UINT32, INT32, UINT64, INT64, FLOAT32, FLOAT64

cdef enum:
    POLICY_OVERFLOWED = -1  # This is a block's `failure_cause` when the policy fails. No task gives it.
    MAX_WIDTH = 32  # This is the WIDTH of the widest backend. The binding sizes rows by it, to suit every backend.

# The network of an MLPPolicy, or a population of networks of one shape. Env i uses member i % members.
#
# A member's parameters come in this order:
# 1. The means and then the standard deviations of the inputs, if the network normalizes them.
# 2. Each layer's weights and biases, as dense.h lays them out, and then those of its LayerNorm if it has one.
# 3. If the policy has a fixed `log_std`, each action component's std, and then each one's log(std * sqrt(2 pi)).
cdef struct PolicyNetwork:
    Py_ssize_t depth  # The number of layers.
    const Py_ssize_t* sizes  # The number of inputs, and then the number of outputs of each layer.
    const uint8_t* layer_norms  # Whether each layer has a LayerNorm.
    const float* parameters
    Py_ssize_t parameter_count  # The number of parameters of one member.
    Py_ssize_t members
    # In a large population, each parameter is a row of this length with a value for each member, so that every lane
    # can run a different member. This is 0 if each member's parameters lie together instead.
    Py_ssize_t member_row
    int activation
    bint normalizes
    float input_limit  # Normalized inputs are clipped to plus or minus this.
    bint deterministic
    bint outputs_log_std  # Whether the second half of the outputs are the Gaussians' log standard deviations.
    bint squashes  # Whether an action goes through tanh, and is then scaled to its component's span.
    double epsilon  # The probability of taking a uniformly random action in place of the network's.
    # Only a learner's own policy sets these two.
    double max_log_std  # Log standard deviations that are outputs are clipped to this.
    double action_noise  # The standard deviation of noise that is added after the squash, in units of half the span.

# One part of an observation's record, which becomes some of a network's inputs. It is either a run of numbers, or one
# integer that is encoded as one-hot inputs. Python builds these as rows of int64.
cdef struct InputPart:
    int64_t offset  # The number of bytes before it in the record.
    int64_t dtype
    int64_t count  # How many numbers it has.
    int64_t one_hot  # The number of one-hot inputs, or 0 for a run of numbers.
    int64_t start  # The integer that sets the first one-hot input.

# One number of an action. Python builds these as rows of float64.
cdef struct ActionComponent:
    # The bounds below, and the floats in the rows of actions, are counted from here. It is 0 unless the actions are
    # integers that are too large for a float.
    double origin
    double low, high  # An action is clipped to these before the task gets it. A float holds them exactly.
    double span_low, span_high  # The span is the interval that uniform samples and squashed samples cover.
    double log_span  # The logarithm of the span's width, or 0 if that width is 0.

# One thread's buffers for running a network. Each is made of rows that hold one number for each of WIDTH envs.
cdef struct InferenceBuffers:
    float* inputs
    float* layers[2]  # The layers write their outputs to these two in turn.
    float* actions  # A small population's actions wait here until they are copied to their envs.

# A network, or the random policy, together with the spaces in which it acts.
cdef struct Policy:
    const PolicyNetwork* network  # This is null for the random policy.
    Py_ssize_t observation_bytes  # The size of one observation's record.
    Py_ssize_t part_count
    const InputPart* parts
    Py_ssize_t action_size  # The number of components.
    const ActionComponent* components
    Py_ssize_t choice_count  # The choices of all components together, which is the length of a mask. A Box has 0.
    bint binary  # Whether each component has two choices and only one logit, as in a MultiBinary space.
    bint whole_actions  # Whether actions are whole numbers, which those of a Box can be too.
    int recorded_dtype  # The dtype in which the caller gets the actions.
    const InferenceBuffers* buffers  # One for each thread. The random policy has none.

# One call of a policy on observations that the caller gives, with no envs.
cdef struct PolicyCall:
    Py_ssize_t count  # The number of observations. The masks and the results have a row for each.
    const Policy* policy
    Stream stream  # The random stream of row 0. Row i adds i to its index.
    const float* observations
    const uint8_t* action_masks  # This may be null.
    void* actions
    float* log_probs
    float* chosen  # A (threads, components, GROUP) buffer for the actions before they are converted.
