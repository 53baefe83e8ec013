"""Lays out a policy's weights and spaces as the structs that the kernels read."""

cimport cython
cimport numpy as cnp
from driver.jobs cimport ActJob, Job, Kernels
from driver.table cimport GROUP
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from nn.actor cimport (
    FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, Acting, Actor, Component, InputPart,
    Network, Room,
)
from runtime.threads cimport Watch
from simd.streams cimport Stream
from widestep._native.arrays cimport aligned_zeros, divide_up, pointer
from widestep._native.pool cimport run_job

import numpy as np

cnp.import_array()

cdef enum:
    MAX_LANES = 32  # the WIDTH of the widest backend
    MEMBERS_FOR_ROWS = 16  # with fewer, rows of members would be mostly padding

NUMBER_DTYPES = {
    np.dtype(np.bool_): UINT8, np.dtype(np.uint8): UINT8, np.dtype(np.int8): INT8,
    np.dtype(np.uint16): UINT16, np.dtype(np.int16): INT16, np.dtype(np.uint32): UINT32, np.dtype(np.int32): INT32,
    np.dtype(np.uint64): UINT64, np.dtype(np.int64): INT64,
    np.dtype(np.float32): FLOAT32, np.dtype(np.float64): FLOAT64,
}


def overflow_error(Py_ssize_t env):
    return ValueError(f"the policy's outputs for env {env} overflow float32, or its observation is not finite")


cdef Py_ssize_t row_of_members(Py_ssize_t members) noexcept:
    """A row wraps round, so that any run of lanes finds its own members side by side."""
    cdef Py_ssize_t cache_lines = divide_up(members + MAX_LANES - 1, 16)
    if members < MEMBERS_FOR_ROWS:
        return 0
    return 16 * (cache_lines | 1 if cache_lines > 4 else cache_lines)  # an odd number spreads over the cache's sets


@cython.final
cdef class PackedNetwork:
    """Immutable, so any number of threads can use it at once."""

    cdef Network network
    cdef object arrays
    cdef readonly double cost  # a guess at the nanoseconds for one env

    def __init__(
        self, parameters, sizes, layer_norms, Py_ssize_t members, *, int activation, input_limit, bint deterministic,
        bint outputs_log_std, bint squashes, double epsilon,
    ):
        """`parameters` lists arrays of (members or 1, ...) in Network's order. `input_limit` means it normalizes."""
        cdef Py_ssize_t depth = len(layer_norms), row = row_of_members(members), start = 0, end
        cdef Py_ssize_t count = sum([part[0].size for part in parameters])
        packed = aligned_zeros((count, row) if row else (members, count), np.float32)
        by_member = packed.T if row else packed
        for part in parameters:
            end = start + part[0].size
            for first in range(0, len(by_member), members):
                copies = by_member[first:first + members, start:end]
                copies.reshape(-1, *part.shape[1:])[...] = part[:len(copies)]
            start = end
        sizes, layer_norms = np.array(sizes, np.intp), np.array(layer_norms, np.uint8)
        self.arrays = sizes, layer_norms, packed
        self.cost = 5 + count * (0.03 if members == 1 else 0.1)
        self.network = Network(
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
        )


cdef class BoundPolicy:
    """A network, or None for chance, in given spaces and with room for one job's threads."""

    def __init__(
        self, PackedNetwork packed, parts, Py_ssize_t observation_bytes, components, action_field, int threads, *,
        Py_ssize_t choice_count, bint binary, bint whole,
    ):
        """`parts` and `components` have a row for each InputPart and Component."""
        cdef Py_ssize_t size = action_field.size
        self.kept, self.action_field, self.threads = [packed, parts, components], action_field, threads
        self.cost = 2 * size if packed is None else packed.cost
        self.actor = Actor(
            network=NULL,
            observation_bytes=observation_bytes,
            part_count=len(parts),
            parts=<InputPart*>pointer(parts, cnp.NPY_INT64, len(parts) * sizeof(InputPart) // 8, False),
            action_size=size,
            components=<Component*>pointer(components, cnp.NPY_FLOAT64, size * sizeof(Component) // 8, False),
            choice_count=choice_count,
            binary=binary,
            whole=whole,
            recorded_dtype=NUMBER_DTYPES[action_field.dtype],
            rooms=NULL,
        )
        if packed is not None:
            self.actor.network = &packed.network
            self.require_fit()
            self.make_rooms()

    cdef int require_fit(self) except -1:
        cdef const Actor* a = &self.actor
        cdef Py_ssize_t k, inputs = 0, outputs = a.choice_count if a.choice_count and not a.binary else a.action_size
        for k in range(a.part_count):
            inputs += a.parts[k].one_hot or a.parts[k].count
        if inputs != a.network.sizes[0] or outputs << a.network.outputs_log_std != a.network.sizes[a.network.depth]:
            raise ValueError("the network does not fit the spaces")
        return 0

    cdef int make_rooms(self) except -1:
        cdef const Network* net = self.actor.network
        cdef Py_ssize_t k, spare = 3  # for gather_rows
        cdef Py_ssize_t inputs = net.sizes[0] + spare, widest = self.actor.choice_count + spare
        for k in range(net.depth):
            widest = max(widest, net.sizes[k + 1])
        cdef Py_ssize_t rows = inputs + 2 * widest + self.actor.action_size
        cdef cnp.ndarray floats = aligned_zeros((self.threads, rows, MAX_LANES), np.float32)
        cdef cnp.ndarray structs = np.empty(self.threads * sizeof(Room), np.uint8)
        cdef Room* rooms = <Room*>cnp.PyArray_DATA(structs)
        for k in range(self.threads):
            rooms[k].inputs = <float*>cnp.PyArray_DATA(floats) + k * rows * MAX_LANES
            rooms[k].layers[0] = rooms[k].inputs + inputs * MAX_LANES
            rooms[k].layers[1] = rooms[k].layers[0] + widest * MAX_LANES
            rooms[k].actions = rooms[k].layers[1] + widest * MAX_LANES
        self.kept += [floats, structs]
        self.actor.rooms = rooms
        return 0

    cdef bint wants_small_blocks(self) noexcept:
        """A population's rows must fit the cache, and a step of a large network must not keep Ctrl-C waiting."""
        return self.actor.network != NULL and (self.actor.network.member_row != 0 or self.cost > 10_000)

    cdef const Actor* actor_for(self, Py_ssize_t observation_bytes, Py_ssize_t action_size, int threads) except NULL:
        if threads > self.threads or action_size != self.actor.action_size or (
            self.actor.network and observation_bytes != self.actor.observation_bytes
        ):
            raise ValueError("the policy does not fit the envs")
        return &self.actor

    def act(self, size_t kernels, observations, action_masks, uint64_t key, uint64_t call):
        """The network's actions and log-probabilities for rows of floats. Each `call` number has draws of its own."""
        cdef Py_ssize_t count = len(observations), inputs = self.actor.network.sizes[0]
        cdef Watch watch
        actions = np.empty((count, *self.action_field.shape), self.action_field.dtype)
        log_probs = np.empty(count, np.float32)
        chosen = np.zeros((self.threads, self.actor.action_size, GROUP), np.float32)
        cdef ActJob a = ActJob(
            Job(NULL, &watch, GROUP, 0),
            Acting(
                count=count,
                actor=self.actor_for(inputs * sizeof(float), self.actor.action_size, self.threads),
                stream=Stream(<uint32_t>key, <uint32_t>(key >> 32) + <uint32_t>(call >> 32), 0, <uint32_t>call),
                observations=<float*>pointer(observations, cnp.NPY_FLOAT32, count * inputs, False),
                action_masks=<uint8_t*>pointer(action_masks, cnp.NPY_BOOL, count * self.actor.choice_count, False),
                actions=cnp.PyArray_DATA(actions),
                log_probs=<float*>cnp.PyArray_DATA(log_probs),
                chosen=<float*>cnp.PyArray_DATA(chosen),
            ),
        )
        run_job((<const Kernels*>kernels).act, &a, divide_up(count, GROUP), self.threads, &watch, self.cost * count)
        if watch.fault >= 0:
            raise overflow_error(watch.fault)
        return actions, log_probs
