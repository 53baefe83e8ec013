"""Lays out a policy's weights and spaces as the structs that the kernels read."""

cimport cython
cimport numpy as cnp
from driver.jobs cimport ActJob, Job, Kernels
from driver.table cimport GROUP
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from nn.inference.policy cimport (
    FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, MAX_WIDTH, UINT8, UINT16, UINT32, UINT64, ActionComponent,
    InferenceBuffers, InputPart, Policy, PolicyCall, PolicyNetwork,
)
from runtime.threads cimport Watch
from simd.streams cimport Stream
from widestep._native.arrays cimport aligned_zeros, divide_up, pointer
from widestep._native.pool cimport run_job

import numpy as np

cnp.import_array()

cdef enum:
    MIN_MEMBERS_FOR_ROWS = 16  # In a smaller population, rows of members would be mostly padding.

# This gives the kernels' code for each dtype that an observation or a recorded action can have.
DTYPE_CODES = {
    np.dtype(np.bool_): UINT8, np.dtype(np.uint8): UINT8, np.dtype(np.int8): INT8,
    np.dtype(np.uint16): UINT16, np.dtype(np.int16): INT16, np.dtype(np.uint32): UINT32, np.dtype(np.int32): INT32,
    np.dtype(np.uint64): UINT64, np.dtype(np.int64): INT64,
    np.dtype(np.float32): FLOAT32, np.dtype(np.float64): FLOAT64,
}


class OverflowedOutputs(ValueError):
    """No action can be drawn from a network's outputs."""


def overflow_error(Py_ssize_t env):
    return OverflowedOutputs(f"the policy's outputs for env {env} overflow float32, or its observation is not finite")


cdef Py_ssize_t member_row_length(Py_ssize_t members) noexcept:
    """Return a population's `member_row`, which is 0 if it is too small to be stored in rows of members.

    After the last member, a row starts again with the first. A load that begins at any member then gives every lane
    the value for its own env.
    """
    cdef Py_ssize_t cache_lines = divide_up(members + MAX_WIDTH - 1, 16)
    if members < MIN_MEMBERS_FOR_ROWS:
        return 0
    # An odd number of cache lines spreads the rows over the cache's sets.
    return 16 * (cache_lines | 1 if cache_lines > 4 else cache_lines)


@cython.final
cdef class PackedNetwork:
    """A network or a population, in the layout that the kernels read. Threads can share it.

    It never changes, unless it belongs to a learner, which writes to `parameters` and calls `explore` between steps.
    """

    cdef PolicyNetwork network
    cdef object arrays  # The arrays that `network` points to, apart from `parameters`.
    cdef readonly cnp.ndarray parameters
    cdef readonly double cost  # An estimate of the nanoseconds that one env's action takes.

    def __init__(
        self, parameters, sizes, layer_norms, Py_ssize_t members, *, int activation, input_limit, bint deterministic,
        bint outputs_log_std, bint squashes, double epsilon,
    ):
        """Copy the parameters, which are arrays of (members or 1, ...) in the order that PolicyNetwork describes.

        `input_limit` is None unless the network normalizes its inputs.
        """
        cdef Py_ssize_t depth = len(layer_norms), row = member_row_length(members), start = 0, end
        cdef Py_ssize_t count = sum([part[0].size for part in parameters])
        packed = aligned_zeros((count, row) if row else (members, count), np.float32)
        by_member = packed.T if row else packed
        for part in parameters:
            end = start + part[0].size
            for first in range(0, len(by_member), members):  # A row of members holds the population more than once.
                copies = by_member[first:first + members, start:end]
                copies.reshape(-1, *part.shape[1:])[...] = part[:len(copies)]
            start = end
        sizes, layer_norms = np.array(sizes, np.intp), np.array(layer_norms, np.uint8)
        self.arrays, self.parameters = (sizes, layer_norms), packed
        self.cost = 5 + count * (0.03 if members == 1 else 0.1)
        self.network = PolicyNetwork(
            depth=depth,
            sizes=<Py_ssize_t*>pointer(sizes, cnp.NPY_INTP, depth + 1, False),
            layer_norms=<uint8_t*>pointer(layer_norms, cnp.NPY_UINT8, depth, False),
            parameters=<float*>cnp.PyArray_DATA(packed),
            parameter_count=count,
            members=members,
            member_row=row,
            activation=activation,
            normalizes=input_limit is not None,
            input_limit=input_limit or 0,
            deterministic=deterministic,
            outputs_log_std=outputs_log_std,
            squashes=squashes,
            epsilon=epsilon,
            max_log_std=np.inf,
            action_noise=0,
        )

    def explore(self, double epsilon, double action_noise, double max_log_std):
        """Set how the network explores. PolicyNetwork explains the arguments."""
        self.network.epsilon, self.network.action_noise, self.network.max_log_std = epsilon, action_noise, max_log_std


cdef class BoundPolicy:
    """A network, or the random policy, that is bound to given spaces. Its buffers serve one job at a time."""

    def __init__(
        self, PackedNetwork packed, parts, Py_ssize_t observation_bytes, components, action_field, int threads, *,
        Py_ssize_t choice_count, bint binary, bint whole_actions,
    ):
        """Bind a network, or for None the random policy. Each row of `parts` and `components` is one struct."""
        cdef Py_ssize_t size = action_field.size
        self.kept, self.action_field, self.threads = [packed, parts, components], action_field, threads
        self.cost = 2 * size if packed is None else packed.cost
        self.policy = Policy(
            network=NULL,
            observation_bytes=observation_bytes,
            part_count=len(parts),
            parts=<InputPart*>pointer(parts, cnp.NPY_INT64, len(parts) * sizeof(InputPart) // 8, False),
            action_size=size,
            components=<ActionComponent*>pointer(
                components, cnp.NPY_FLOAT64, size * sizeof(ActionComponent) // 8, False
            ),
            choice_count=choice_count,
            binary=binary,
            whole_actions=whole_actions,
            recorded_dtype=DTYPE_CODES[action_field.dtype],
            buffers=NULL,
        )
        if packed is not None:
            self.policy.network = &packed.network
            self.require_network_fits()
            self.allocate_buffers()

    cdef int require_network_fits(self) except -1:
        """Raise ValueError unless the network has as many inputs and outputs as the spaces need."""
        cdef const Policy* p = &self.policy
        cdef Py_ssize_t k, inputs = 0, outputs = p.choice_count if p.choice_count and not p.binary else p.action_size
        for k in range(p.part_count):
            inputs += p.parts[k].one_hot or p.parts[k].count
        if inputs != p.network.sizes[0] or outputs << p.network.outputs_log_std != p.network.sizes[p.network.depth]:
            raise ValueError("the network does not fit the spaces")
        return 0

    cdef int allocate_buffers(self) except -1:
        """Allocate each thread's buffers. Those for the layers are also large enough for a row for each choice."""
        cdef const PolicyNetwork* net = self.policy.network
        cdef Py_ssize_t k, spare = 3  # `gather_rows` may write this many rows more than it is asked for.
        cdef Py_ssize_t inputs = net.sizes[0] + spare, widest = self.policy.choice_count + spare
        for k in range(net.depth):
            widest = max(widest, net.sizes[k + 1])
        cdef Py_ssize_t rows = inputs + 2 * widest + self.policy.action_size
        cdef cnp.ndarray floats = aligned_zeros((self.threads, rows, MAX_WIDTH), np.float32)
        cdef cnp.ndarray structs = np.empty(self.threads * sizeof(InferenceBuffers), np.uint8)
        cdef InferenceBuffers* buffers = <InferenceBuffers*>cnp.PyArray_DATA(structs)
        for k in range(self.threads):
            buffers[k].inputs = <float*>cnp.PyArray_DATA(floats) + k * rows * MAX_WIDTH
            buffers[k].layers[0] = buffers[k].inputs + inputs * MAX_WIDTH
            buffers[k].layers[1] = buffers[k].layers[0] + widest * MAX_WIDTH
            buffers[k].actions = buffers[k].layers[1] + widest * MAX_WIDTH
        self.kept += [floats, structs]
        self.policy.buffers = buffers
        return 0

    cdef bint wants_small_blocks(self) noexcept:
        """Return True if a rollout should use the smallest blocks.

        The weights that a block reads from a large population must fit in the cache, and one step of a large network
        must not keep Ctrl-C waiting.
        """
        return self.policy.network != NULL and (self.policy.network.member_row != 0 or self.cost > 10_000)

    cdef const Policy* checked(self, Py_ssize_t observation_bytes, Py_ssize_t action_size, int threads) except NULL:
        """Return the struct for a job with these sizes, or raise ValueError if the policy was bound for others."""
        if threads > self.threads or action_size != self.policy.action_size or (
            self.policy.network and observation_bytes != self.policy.observation_bytes
        ):
            raise ValueError("the policy does not fit the envs")
        return &self.policy

    def act(self, size_t kernels, observations, action_masks, uint64_t key, uint64_t call):
        """Return the network's actions, and their log-probabilities, for (N, inputs) float32 observations.

        The Philox `key` and the number of the `call` together select the random numbers.
        """
        cdef Py_ssize_t count = len(observations), inputs = self.policy.network.sizes[0]
        cdef Watch watch
        actions = np.empty((count, *self.action_field.shape), self.action_field.dtype)
        log_probs = np.empty(count, np.float32)
        chosen = np.zeros((self.threads, self.policy.action_size, GROUP), np.float32)
        cdef ActJob job = ActJob(
            Job(NULL, &watch, GROUP, 0),
            PolicyCall(
                count=count,
                policy=self.checked(inputs * sizeof(float), self.policy.action_size, self.threads),
                stream=Stream(<uint32_t>key, <uint32_t>(key >> 32) + <uint32_t>(call >> 32), 0, <uint32_t>call),
                observations=<float*>pointer(observations, cnp.NPY_FLOAT32, count * inputs, False),
                action_masks=<uint8_t*>pointer(action_masks, cnp.NPY_BOOL, count * self.policy.choice_count, False),
                actions=cnp.PyArray_DATA(actions),
                log_probs=<float*>cnp.PyArray_DATA(log_probs),
                chosen=<float*>cnp.PyArray_DATA(chosen),
            ),
        )
        run_job((<const Kernels*>kernels).act, &job, divide_up(count, GROUP), self.threads, &watch, self.cost * count)
        if watch.failed_index >= 0:
            raise overflow_error(watch.failed_index)
        return actions, log_probs
