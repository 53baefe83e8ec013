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
            discrete=False,
            deterministic=deterministic,
            log_std=<float*>pointer(log_std, cnp.NPY_FLOAT32, sizes[len(layers)], False),
            std=<float*>pointer(std, cnp.NPY_FLOAT32, sizes[len(layers)], False),
            widest=sizes.max(),
            activations=NULL,
        )

    cdef cnp.ndarray lend(self, Network* network, bint discrete, int threads):
        """Fill in a copy for one job, and return the room to keep alive for it."""
        cdef cnp.ndarray room = np.zeros(threads * 2 * self.network.widest * MOST_LANES * 4 + ALIGNMENT, np.uint8)
        network[0] = self.network
        network.discrete, network.activations = discrete, <float*>aligned(room)
        return room

    cdef cnp.ndarray lend_to(self, Network* network, Envs envs):
        cdef const Batch* batch = &envs.batch
        cdef Py_ssize_t outputs = batch.task.action_size
        if batch.discrete:
            outputs = <Py_ssize_t>(batch.action_high[0] - batch.action_low[0]) + 1
        if self.network.sizes[0] != batch.task.observation_size or self.network.sizes[self.network.depth] != outputs:
            raise ValueError("the network does not fit the task")
        return self.lend(network, batch.discrete, envs.threads)

    def act(self, size_t kernels, observations, bint discrete, uint64_t key, uint64_t call, int threads):
        """Return actions and log-probabilities. Each `call` number has draws of its own."""
        cdef Py_ssize_t count = len(observations), outputs = self.network.sizes[self.network.depth]
        cdef Network network
        cdef Watch watch
        room = self.lend(&network, discrete, threads)
        actions = np.empty(count, np.int64) if discrete else np.empty((count, outputs), np.float32)
        log_probs = np.empty(count, np.float32)
        chosen = np.zeros((threads, outputs, GROUP), np.float32)
        cdef ActJob a = ActJob(
            job=Job(NULL, &watch, GROUP, 0),
            count=count,
            network=&network,
            stream=Stream(<uint32_t>key, <uint32_t>(key >> 32) + <uint32_t>(call >> 32), 0, <uint32_t>call),
            observations=<float*>pointer(observations, cnp.NPY_FLOAT32, count * network.sizes[0], False),
            actions=cnp.PyArray_DATA(actions),
            log_probs=<float*>cnp.PyArray_DATA(log_probs),
            chosen=<float*>cnp.PyArray_DATA(chosen),
        )
        run((<const Kernels*>kernels).act, &a.job, block_count(count, GROUP), threads, self.cost * count)
        del room
        return actions, log_probs
