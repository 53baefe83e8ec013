# The distributions of actions, with a sample in each lane. Each has two functions. The first gives the log-probability
# of the action taken, and the entropy. The second replaces the outputs with the loss's gradient, given the loss's
# slopes by those two.

from learners.jobs cimport Model
from libc.stdint cimport uint8_t
from simd.lanes cimport WIDTH, absolute, exp, load, log, maximum, real, square, store, where


cdef double FORBIDDEN = -1e30  # the logit of a masked choice
cdef double NEGLIGIBLE = -40.0  # a smaller log-probability would lead to subnormal products, which are slow

# Each has a row of WIDTH lanes for each output or component.
cdef struct Columns:
    float* outputs
    float* actions
    float* notes  # from the first function to the second
    float* totals  # the same for each categorical component; for a Gaussian, the gradient by log_std so far

cdef struct Likelihood:
    real log_prob, entropy


cdef inline void forbid(const Model* model, const uint8_t* mask, float* logits) noexcept nogil:
    """Apply one sample's mask to its lane. A component with no choice allowed keeps them all."""
    cdef Py_ssize_t component, k, first = 0, end
    cdef uint8_t any_allowed
    for component in range(model.components):
        end, any_allowed = first + model.choices[component], 0
        for k in range(first, end):
            any_allowed |= mask[k]
        if any_allowed:
            for k in range(first, end):
                logits[k * WIDTH] = logits[k * WIDTH] if mask[k] else <float>FORBIDDEN
        first = end


cdef inline Likelihood categorical(const Model* model, Columns c) noexcept nogil:
    """Leaves log-probabilities as the outputs, probabilities as the notes, and entropies as the totals."""
    cdef Likelihood result = Likelihood(real(0.0), real(0.0))
    cdef real best, total, log_total, share, log_p, p, entropy, taken
    cdef float* logits = c.outputs
    cdef float* chances = c.notes
    cdef Py_ssize_t component, k, count
    for component in range(model.components):
        count, taken = model.choices[component], load(c.actions + component * WIDTH)
        best, total, entropy = load(logits), real(0.0), real(0.0)
        for k in range(1, count):
            best = maximum(best, load(logits + k * WIDTH))
        for k in range(count):
            log_p = load(logits + k * WIDTH) - best
            p = where(log_p < NEGLIGIBLE, 0.0, exp(log_p))
            store(chances + k * WIDTH, p)
            total = total + p
        log_total, share = log(total), 1.0 / total
        for k in range(count):
            log_p, p = load(logits + k * WIDTH) - best - log_total, load(chances + k * WIDTH) * share
            store(logits + k * WIDTH, log_p)
            store(chances + k * WIDTH, p)
            entropy = entropy - p * log_p
            result.log_prob = result.log_prob + where(taken == <double>k, log_p, 0.0)
        store(c.totals + component * WIDTH, entropy)
        result.entropy = result.entropy + entropy
        logits += count * WIDTH
        chances += count * WIDTH
    return result


cdef inline void categorical_gradient(const Model* model, Columns c, Likelihood slope) noexcept nogil:
    cdef real taken, entropy, p, by_log_prob, by_entropy
    cdef Py_ssize_t component, k, at = 0
    for component in range(model.components):
        taken, entropy = load(c.actions + component * WIDTH), load(c.totals + component * WIDTH)
        for k in range(model.choices[component]):
            p = load(c.notes + at)
            by_log_prob = where(taken == <double>k, 1.0, 0.0) - p
            by_entropy = -p * (load(c.outputs + at) + entropy)
            store(c.outputs + at, slope.log_prob * by_log_prob + slope.entropy * by_entropy)
            at += WIDTH


cdef inline Likelihood gaussian(const Model* model, Columns c, const float* inverse_std) noexcept nogil:
    """Leaves each action's distance from the mean, in standard deviations, as the notes."""
    cdef const float* log_std = model.weights + model.layers[2 * model.depth].start
    cdef real distance, squares = real(0.0)
    cdef double log_volume = 0
    cdef Py_ssize_t k
    for k in range(model.components):
        distance = (load(c.actions + k * WIDTH) - load(c.outputs + k * WIDTH)) * inverse_std[k]
        store(c.notes + k * WIDTH, distance)
        squares = squares + square(distance)
        log_volume += log_std[k] + 0.9189385332046727  # log(2 pi) / 2
    return Likelihood(-0.5 * squares - log_volume, real(log_volume + 0.5 * model.components))


cdef inline void gaussian_gradient(
    const Model* model, Columns c, const float* inverse_std, Likelihood slope
) noexcept nogil:
    cdef real distance, by_log_std
    cdef Py_ssize_t k
    for k in range(model.components):
        distance = load(c.notes + k * WIDTH)
        by_log_std = slope.log_prob * (square(distance) - 1.0) + slope.entropy
        store(c.outputs + k * WIDTH, slope.log_prob * distance * inverse_std[k])
        store(c.totals + k * WIDTH, load(c.totals + k * WIDTH) + by_log_std)


cdef inline Likelihood bernoulli(const Model* model, Columns c) noexcept nogil:
    """Leaves the probabilities of a 1 as the notes."""
    cdef Likelihood result = Likelihood(real(0.0), real(0.0))
    cdef real logit, odds, p, softplus
    cdef Py_ssize_t k
    for k in range(model.components):
        logit = load(c.outputs + k * WIDTH)
        odds = exp(maximum(-absolute(logit), NEGLIGIBLE))  # of the less likely outcome
        p = where(logit > 0.0, 1.0, odds) / (1.0 + odds)
        softplus = maximum(logit, 0.0) + log(1.0 + odds)
        store(c.notes + k * WIDTH, p)
        result.log_prob = result.log_prob + (load(c.actions + k * WIDTH) * logit - softplus)
        result.entropy = result.entropy + (softplus - p * logit)
    return result


cdef inline void bernoulli_gradient(const Model* model, Columns c, Likelihood slope) noexcept nogil:
    cdef real p, by_entropy
    cdef Py_ssize_t k
    for k in range(model.components):
        p = load(c.notes + k * WIDTH)
        by_entropy = -load(c.outputs + k * WIDTH) * p * (1.0 - p)
        store(c.outputs + k * WIDTH, slope.log_prob * (load(c.actions + k * WIDTH) - p) + slope.entropy * by_entropy)
