# A policy's weights, laid out for the kernels.

cdef enum:
    MOST_LANES = 32  # the WIDTH of the widest backend


@cython.final
cdef class PackedNetwork:
    """Immutable, so any number of threads can use it at once."""

    cdef Network network
    cdef object arrays
    cdef readonly double cost  # a guess at the nanoseconds for one env

    def __init__(self, layers, int activation, log_std, bint deterministic):
        """`layers` lists float32 (W, b) of shapes (P, out, in) and (P, out)."""
        cdef Py_ssize_t members = len(layers[0][0])
        sizes = np.array([layers[0][0].shape[2]] + [bias.shape[1] for _, bias in layers], np.intp)
        # A row of members wraps round, so that any run of lanes finds its own side by side. It is an odd number of
        # cache lines, so that the rows spread over the cache's sets.
        cdef Py_ssize_t row = 16 * (block_count(members + MOST_LANES, 16) | 1) if members > 1 else 1
        weight_count = (sizes[:len(layers)] + 1) @ sizes[1:]
        packed = rest = aligned_zeros((weight_count, row), np.float32)
        for weight, bias in layers:
            for part in (weight.T, bias.T):
                count = part.size // members
                rest[:count].reshape(*part.shape[:part.ndim - 1], row)[..., :members] = part
                rest = rest[count:]
        packed[:, members:] = packed[:, np.arange(members, row) % members]
        std = np.exp(log_std.astype(np.float64)).astype(np.float32)
        self.arrays = sizes, packed, log_std, std
        self.cost = 5 + len(packed) * (0.03 if members == 1 else 0.1)
        self.network = Network(
            depth=len(layers),
            sizes=<Py_ssize_t*>pointer(sizes, cnp.NPY_INTP, len(layers) + 1, False),
            weights=<float*>pointer(packed, cnp.NPY_FLOAT32, weight_count * packed.shape[1], False),
            members=members,
            member_row=row if members > 1 else 0,
            activation=activation,
            deterministic=deterministic,
            log_std=<float*>pointer(log_std, cnp.NPY_FLOAT32, sizes[len(layers)], False),
            std=<float*>pointer(std, cnp.NPY_FLOAT32, sizes[len(layers)], False),
            widest=sizes.max(),
        )


@cython.final
cdef class BoundPolicy:
    """A network, or None for chance, with the bounds of the actions and with room for one job's threads."""

    cdef Actor actor
    cdef object kept
    cdef readonly object action_field
    cdef readonly double cost  # a guess at the nanoseconds for one env
    cdef int threads

    def __init__(self, PackedNetwork packed, Py_ssize_t inputs, action_field, action_bounds, int threads):
        """`action_field` describes what a rollout records: an int64 if actions are discrete, and else float32s."""
        cdef Py_ssize_t size = action_field.size, widest = 0 if packed is None else packed.network.widest
        cdef bint discrete = action_field.dtype == np.int64
        bounds = np.array(action_bounds, np.float32)
        if packed is not None:
            outputs = int(bounds[1, 0] - bounds[0, 0]) + 1 if discrete else size
            if packed.network.sizes[0] != inputs or packed.network.sizes[packed.network.depth] != outputs:
                raise ValueError("the network does not fit the spaces")
        room = aligned_zeros((threads, 2, widest, MOST_LANES), np.float32)
        cdef float* low = <float*>pointer(bounds, cnp.NPY_FLOAT32, 2 * size, False)
        self.kept, self.action_field, self.threads = (packed, bounds, room), action_field, threads
        self.cost = 2 if packed is None else packed.cost
        self.actor = Actor(NULL, discrete, size, low, low + size, <float*>cnp.PyArray_DATA(room))
        if packed is not None:
            self.actor.network = &packed.network

    cdef inline bint wants_small_blocks(self) noexcept:
        """A population's weights must fit the cache, and a step of a large network must not keep Ctrl-C waiting."""
        return self.actor.network != NULL and (self.actor.network.members > 1 or self.cost > 10_000)

    cdef const Actor* actor_for(self, Py_ssize_t observation_bytes, Py_ssize_t action_size, int threads) except NULL:
        if threads > self.threads or action_size != self.actor.action_size or (
            self.actor.network and observation_bytes != self.actor.network.sizes[0] * <Py_ssize_t>sizeof(float)
        ):
            raise ValueError("the policy does not fit the envs")
        return &self.actor

    def act(self, size_t kernels, observations, uint64_t key, uint64_t call):
        """Return the network's actions and log-probabilities. Each `call` number has draws of its own."""
        cdef Py_ssize_t count = len(observations)
        cdef Watch watch
        actions = np.empty((count, *self.action_field.shape), self.action_field.dtype)
        log_probs = np.empty(count, np.float32)
        chosen = np.zeros((self.threads, self.actor.action_size, GROUP), np.float32)
        cdef ActJob a = ActJob(
            Job(NULL, &watch, GROUP, 0),
            Acting(
                count=count,
                actor=&self.actor,
                stream=Stream(<uint32_t>key, <uint32_t>(key >> 32) + <uint32_t>(call >> 32), 0, <uint32_t>call),
                observations=<float*>pointer(observations, cnp.NPY_FLOAT32, count * self.actor.network.sizes[0], False),
                actions=cnp.PyArray_DATA(actions),
                log_probs=<float*>cnp.PyArray_DATA(log_probs),
                chosen=<float*>cnp.PyArray_DATA(chosen),
            ),
        )
        run((<const Kernels*>kernels).act, &a.job, block_count(count, GROUP), self.threads, self.cost * count)
        return actions, log_probs
