# Chooses actions for a block, by a network or at random, and leaves them in the block's rows of actions.

cdef const float* forward(
    const Actor* actor, const float* observations, Py_ssize_t lanes, Py_ssize_t member, int slot
) noexcept nogil:
    """Run up to WIDTH observations through the network, the first on `member`. Return a row of lanes an output."""
    cdef const Network* net = actor.network
    cdef float* inputs = actor.activations + 2 * slot * net.widest * WIDTH
    cdef float* outputs = inputs + net.widest * WIDTH
    cdef Layer layer = Layer(net.weights + member, 0, net.sizes[0], net.member_row, LINEAR)
    cdef Py_ssize_t k, lane, size = net.sizes[0]

    for k in range(size):
        store(inputs + k * WIDTH, real(0.0))
        for lane in range(lanes):
            inputs[k * WIDTH + lane] = observations[lane * size + k]
    for k in range(net.depth):
        layer.inputs, layer.outputs = net.sizes[k], net.sizes[k + 1]
        layer.activation = net.activation if k + 1 < net.depth else LINEAR
        dense(layer, inputs, outputs, lanes)
        layer.weights += (layer.inputs + 1) * layer.outputs * max(net.member_row, 1)
        inputs, outputs = outputs, inputs
    return inputs


cdef inline real most_likely(const float* logits, Py_ssize_t count, real& best) noexcept nogil:
    cdef real choice = real(0.0), logit
    cdef Py_ssize_t k
    (&best)[0] = load(logits)
    for k in range(1, count):
        logit = load(logits + k * WIDTH)
        choice = where(logit > best, <double>k, choice)
        (&best)[0] = maximum(logit, best)
    return choice


cdef inline real choose_category(const Network* net, const float* logits, Random& random, float* action) noexcept nogil:
    """Write the index of the choice, and return its log-probability."""
    cdef Py_ssize_t k, count = net.sizes[net.depth]
    cdef real best, logit, threshold, total = real(0.0), passed = real(0.0)
    cdef real choice = most_likely(logits, count, best)
    cdef real chosen_logit = real(0.0)
    cdef flag here
    if net.deterministic:
        store(action, choice)
        return chosen_logit
    for k in range(count):
        total = total + exp(load(logits + k * WIDTH) - best)
    threshold = random.unit() * total
    for k in range(count):
        logit = load(logits + k * WIDTH) - best
        here = (passed <= threshold) & (logit > -80.0)  # never one that is as good as impossible
        choice = where(here, <double>k, choice)
        chosen_logit = where(here, logit, chosen_logit)
        passed = passed + exp(logit)
    store(action, choice)
    return chosen_logit - log(total)


cdef inline real choose_gaussian(
    const Network* net, const float* means, Random& random, float* actions, Py_ssize_t stride
) noexcept nogil:
    cdef real noise, log_prob = real(0.0)
    cdef Py_ssize_t k
    for k in range(net.sizes[net.depth]):
        if net.deterministic:
            store(actions + k * stride, load(means + k * WIDTH))
            continue
        noise = random.normal()
        store(actions + k * stride, load(means + k * WIDTH) + noise * net.std[k])
        log_prob = log_prob - 0.5 * square(noise) - (net.log_std[k] + 0.9189385332046727)  # log(2 pi) / 2
    return log_prob


cdef void choose_by_network(
    const Actor* actor, Block* b, Py_ssize_t first_index, float* log_probs, int slot
) noexcept nogil:
    cdef const Network* net = actor.network
    cdef const float* observations = <const float*>b.observations
    cdef RandomStorage storage
    cdef Random random
    cdef const float* outputs
    cdef Py_ssize_t i, lanes
    for i from 0 <= i < b.count by WIDTH:
        lanes = min(<Py_ssize_t>WIDTH, b.count - i)
        outputs = forward(actor, observations + i * net.sizes[0], lanes, (first_index + i) % net.members, slot)
        random = Random(storage, b.streams + i, NULL, b.steps + i, FOR_ACTIONS)
        if actor.discrete:
            store(log_probs + i, choose_category(net, outputs, random, b.actions + i))
            store(b.actions + i, load(b.actions + i) + <double>actor.low[0])
        else:
            store(log_probs + i, choose_gaussian(net, outputs, random, b.actions + i, b.stride))


cdef void choose_at_random(const Actor* actor, Block* b) noexcept nogil:
    cdef RandomStorage storage
    cdef Random random
    cdef real action
    cdef double low, high
    cdef Py_ssize_t i, k
    for i from 0 <= i < b.count by WIDTH:
        random = Random(storage, b.streams + i, NULL, b.steps + i, FOR_ACTIONS)
        for k in range(actor.action_size):
            low, high = actor.low[k], actor.high[k]
            if actor.discrete:
                action = low + round_down(random.unit() * (high - low + 1))
            elif high - low < 3e38:
                action = random.uniform(low, high)
            elif low > -1e38:
                action = low - log(1.0 - random.unit())
            elif high < 1e38:
                action = high + log(1.0 - random.unit())
            else:
                action = random.normal()
            store(b.actions + k * b.stride + i, clip(action, low, high))


cdef inline void choose_actions(
    const Actor* actor, Block* b, Py_ssize_t first_index, float* log_probs, int slot
) noexcept nogil:
    """From the block's observations, masks, streams and steps. `first_index` picks a population's members."""
    if actor.network:
        choose_by_network(actor, b, first_index, log_probs, slot)
    else:
        choose_at_random(actor, b)


cdef void clip_actions(const Actor* actor, Block* b) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef float* row
    if actor.discrete:
        return
    for k in range(actor.action_size):
        row = b.actions + k * b.stride
        for i from 0 <= i < b.count by WIDTH:
            store(row + i, clip(load(row + i), actor.low[k], actor.high[k]))


cdef void export_actions(const Actor* actor, const Block* b, void* to, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t i, k, count = b.count, size = actor.action_size
    cdef const float* actions = b.actions
    if actor.discrete:
        for i in range(count):
            (<int64_t*>to)[row + i] = <int32_t>actions[i]
        return
    for k in range(size):
        for i in range(count):
            (<float*>to)[(row + i) * size + k] = actions[k * b.stride + i]


cdef void act_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    cdef const ActJob* job = <const ActJob*>argument
    cdef const Acting* a = &job.acting
    cdef Py_ssize_t i, first = item * GROUP
    cdef Stream[GROUP] streams
    cdef int32_t[GROUP] steps
    cdef float[GROUP] log_probs
    cdef Block b

    if job.job.watch.should_stop(slot):
        return
    for i in range(GROUP):
        streams[i] = a.stream
        streams[i].index += <uint32_t>(first + i)
        steps[i] = 0
    b.count, b.stride = min(<Py_ssize_t>GROUP, a.count - first), GROUP
    b.streams = streams
    b.steps = steps
    b.observations = <float*>a.observations + first * a.actor.network.sizes[0]
    b.actions = a.chosen + slot * a.actor.action_size * GROUP
    choose_by_network(a.actor, &b, first, log_probs, slot)
    export_actions(a.actor, &b, a.actions, first)
    copy_rows(a.log_probs, first, log_probs, b.count, sizeof(float))
