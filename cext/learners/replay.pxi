# Reads one tile of a batch from a replay buffer, for the losses of SAC, TD3 and DQN.
#
# Uses passes.pxi: blank_inputs, load_sample

from learners.jobs cimport Replay, ReplayJob
from nn.matrices cimport Matrix, prefetch
from nn.training cimport TILE, Mlp
from runtime.debug cimport debug_assert
from simd.lanes cimport lane_numbers, real, where


cdef struct Transitions:
    Py_ssize_t first, count  # These are the tile's place in the batch, and its number of samples.
    Py_ssize_t indices[<int>TILE]  # Each sample's index in the buffer.
    # Each sample's reward, and the discount of its next state's value, which is 0 if the episode terminated.
    float rewards[<int>TILE]
    float discounts[<int>TILE]


cdef inline const float* record_of(const Replay* replay, Py_ssize_t index) noexcept nogil:
    return replay.records.rows + index * replay.record_size


cdef void draw_transitions(const ReplayJob* job, Py_ssize_t first, Py_ssize_t end, Transitions* tile) noexcept nogil:
    """Find the records of the tile that begins at sample `first`, in a group that ends at `end`."""
    cdef const Replay* replay = &job.replay
    cdef const float* record
    cdef Py_ssize_t i, k
    tile.first, tile.count = first, min(<Py_ssize_t>TILE, end - first)
    for i in range(tile.count):
        debug_assert(0 <= job.draws[first + i] < 1, "a draw is a fraction of the buffer")
        tile.indices[i] = min(<Py_ssize_t>(job.draws[first + i] * replay.count), replay.count - 1)
        record = record_of(replay, tile.indices[i])
        for k from 0 <= k < replay.record_size by 16:
            prefetch(record + k)
    for i in range(tile.count):
        record = record_of(replay, tile.indices[i]) + replay.record_size - 2
        tile.rewards[i], tile.discounts[i] = record[0], job.gamma * record[1]
    for i in range(tile.count, TILE):
        tile.rewards[i] = tile.discounts[i] = 0


cdef Matrix load_inputs(
    const ReplayJob* job, const Transitions* tile, const Mlp* net, float* tape, Py_ssize_t start, Py_ssize_t size
) noexcept nogil:
    """Return a network's inputs, whose first `size` numbers are standardized from entry `start` of each record on."""
    cdef Matrix inputs = blank_inputs(net, tape, tile.count)
    cdef Replay replay = job.replay
    cdef Py_ssize_t i
    for i in range(tile.count):
        load_sample(replay.records, record_of(&replay, tile.indices[i]) + start, size, inputs, i)
    return inputs


cdef inline Py_ssize_t next_observation_at(const Replay* replay) noexcept nogil:
    return replay.observation_size + replay.action_size


cdef inline real only_samples(const Transitions* tile, Py_ssize_t lane, real values) noexcept nogil:
    """Return the values of a tile's lanes from `lane` on, with zeros in the lanes that hold no sample."""
    return where(lane_numbers() < <double>(tile.count - lane), values, 0.0)
