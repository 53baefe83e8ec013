# The structs that the forward pass, the backward pass and Adam work on. They know nothing of any algorithm's loss.
#
# All the parameters of a network lie in one flat "parameter vector". Their gradients and Adam's moments are vectors
# with the same layout. A "tape" holds what the forward pass saves of one tile of samples, for the backward pass.

from runtime.threads cimport Kernel, Watch


cdef enum:
    TILE = 64  # This many samples go through all the layers and back together, while they are in the cache.
    # A batch is cut into groups of whole tiles, each of which gets a gradient of its own. The groups depend only on the
    # size of the batch, so the number of threads cannot change any sum.
    SAMPLES_PER_GROUP = 256  # Groups are larger than this only when there would otherwise be too many.
    MAX_GROUPS = 32

# A fully connected layer. Its inputs have a row for each sample, which ends in a 1 that multiplies the biases.
#
# A hidden layer's parameters have a row for each input, one of biases, and two more if it has a LayerNorm. The units
# that pad it to whole vectors have zero weights both in and out, so they get zero gradients and stay as they are. The
# last layer is usually narrow, so its parameters are transposed: they have a row for each output, which ends in its
# bias.
cdef struct TrainingLayer:
    Py_ssize_t inputs  # This includes the padding of the layer before.
    Py_ssize_t outputs
    Py_ssize_t width  # The length of a row of parameters, which is padded to whole vectors.
    Py_ssize_t stride  # The floats from one row of parameters to the next. Its rows of samples have this too.
    Py_ssize_t start, size  # Where the layer begins in a parameter vector, and how many floats it takes.
    Py_ssize_t transposed_at  # Where a layer between two hidden ones has a transposed copy of its weights, or else -1.
    # These are places in a tape. Only some activations need their derivatives saved, and only a LayerNorm the last two.
    Py_ssize_t inputs_at, input_stride, derivatives_at, normalized_at, inverse_stds_at

# A multilayer perceptron, with the state of its optimiser.
cdef struct Mlp:
    Py_ssize_t depth  # The number of layers.
    const TrainingLayer* layers  # One more follows them, whose `outputs` parameters only the caller's loss uses.
    int activation
    bint layer_norm
    bint saves_derivatives  # Otherwise the activation's derivative follows from its value.
    Py_ssize_t size  # The length of a parameter vector.
    float* weights
    float* transposed
    float* first_moments
    float* second_moments
    float* gradients  # One vector for each group of samples.
    Py_ssize_t tape_size
    Py_ssize_t outputs_at  # A tape ends with the outputs, as a row of TILE samples for each.
    float* buffers  # Each thread has `buffer_size` floats: a tape, and then two matrices for the backward pass.
    Py_ssize_t buffer_size, deltas_size

# Rows of inputs, and how to standardize them. A network sees clip((row - mean) * scale, -limit, limit).
cdef struct NetworkInputs:
    const float* rows
    const float* mean
    const float* scale
    float limit

# Runs a network on some inputs, or the backward pass of such a run. An item is `group_size` samples.
cdef struct CallJob:
    const Mlp* network
    Watch* watch
    Py_ssize_t count, group_size
    float* tapes  # This has a tape for each tile. The forward pass may do without.
    NetworkInputs inputs
    float* outputs  # (count, outputs). For the backward pass, these are their gradients.
    float* input_gradients  # (count, inputs), or null.
    float* gradients  # The first group's vector for the gradients of the weights, or null.

# The job of each kernel in adam.pxi, for one or two networks of the same depth. An item is one layer of one of them.
cdef struct AdamJob:
    const Mlp* networks[2]
    Py_ssize_t groups  # The number of gradient vectors to add up.
    double* squared_norms  # The squared norm of each item's summed gradient.
    float gradient_scale  # The factor that clips the gradient's norm.
    double learning_rate, epsilon
    double steps  # The number of steps that Adam has taken, including this one.
    const Mlp* targets[2]  # `blend_kernel` moves these networks a fraction `tau` of the way to `networks`.
    double tau

# One backend's kernels, and the sizes that its arrays must be padded to.
cdef struct NetworkKernels:
    Py_ssize_t lanes  # The number of floats in one vector.
    Py_ssize_t width  # The number of floats in a `real`.
    Kernel forward, backward, sum_gradients, adam, transpose, blend


cdef inline const TrainingLayer* last_layer(const Mlp* net) noexcept nogil:
    return net.layers + net.depth - 1


cdef inline const TrainingLayer* extras_of(const Mlp* net) noexcept nogil:
    return net.layers + net.depth


cdef inline Py_ssize_t group_size_for(Py_ssize_t count, Py_ssize_t usual) noexcept nogil:
    """Return the size of the groups that `count` samples are cut into. The last group may be smaller."""
    cdef Py_ssize_t groups = min((count + usual - 1) // usual, <Py_ssize_t>MAX_GROUPS)
    return (count + groups * TILE - 1) // (groups * TILE) * TILE
