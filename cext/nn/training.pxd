# The structs that the forward pass, the backward pass and Adam work on. They know nothing of any algorithm's loss.
#
# All the parameters of a set of networks lie in one flat "parameter vector". Their gradients and Adam's moments are
# vectors with the same layout.

cdef enum:
    # This many samples go through all the layers and back together, while their activations are in the cache.
    SAMPLES_PER_TILE = 64

# A fully connected layer. Its parameters are an (inputs + 1, width) matrix, whose last row holds the biases.
#
# The units that pad a layer to whole vectors have zero weights both in and out. They therefore get zero gradients, and
# their weights stay zero.
cdef struct TrainingLayer:
    Py_ssize_t inputs  # This includes the padding of the layer before.
    Py_ssize_t outputs
    Py_ssize_t width  # The number of outputs, padded to whole vectors.
    Py_ssize_t start, size  # Where the layer begins in a parameter vector, and how many floats it takes with padding.
    bint propagates  # Whether the backward pass goes on to a layer before this one.
    # A thread's buffer has two matrices for the layer, each with SAMPLES_PER_TILE rows. A row of the first holds a
    # sample's inputs, followed by a 1 that multiplies the biases. A row of the second holds its `width` weighted sums.
    Py_ssize_t inputs_at, input_stride, sums_at

# Some multilayer perceptrons that one optimiser trains together. They have the same depth and activation function.
cdef struct NetworkSet:
    Py_ssize_t depth  # The number of layers in each network.
    const TrainingLayer* layers  # The layers of one network after another. Layers that belong to none may follow.
    int activation
    Py_ssize_t size  # The length of a parameter vector.
    float* weights
    float* transposed  # A (width, inputs) copy of the weights of each layer that propagates.
    float* first_moments
    float* second_moments
    float* gradients  # One vector for each group of samples in a minibatch.
    float* buffers  # Each thread has `buffer_size` floats of this.
    Py_ssize_t buffer_size

# Rows of inputs, and how to standardize them. A network sees clip((row - mean) * scale, -limit, limit).
cdef struct NetworkInputs:
    const float* rows
    const float* mean
    const float* scale
    float limit

# The job of each kernel in adam.pxi. An item of it is one layer.
cdef struct AdamJob:
    const NetworkSet* networks
    Py_ssize_t groups  # The number of gradient vectors to add up.
    double* squared_norms  # The squared norm of each layer's summed gradient.
    float gradient_scale  # The factor that clips the gradient's norm.
    double learning_rate
    double steps  # The number of steps that Adam has taken, including this one.
