# The distributions of actions, as a loss needs them, with a sample in each lane. Each has two functions. The forward
# one returns the log-probability of the action that was taken, and the entropy. The backward one takes `d_loss`, the
# loss's derivatives with respect to those two, and replaces the actor's outputs with the loss's gradient.

from learners.jobs cimport ActorCritic
from libc.stdint cimport uint8_t
from nn.training cimport TILE, extras_of
from simd.lanes cimport absolute, exp, load, log, maximum, real, square, store, where


cdef double MASKED_LOGIT = -1e30  # A choice that its mask forbids gets this logit.
cdef double MIN_LOG_PROB = -40.0  # A smaller log-probability would lead to subnormal products, which are slow.

# The arrays that a distribution works on. Each has a row for each actor output or action component. Rows lie TILE
# floats apart, and a call covers the first WIDTH samples of each.
cdef struct LossRows:
    float* outputs
    float* actions
    float* saved  # The forward function saves values here for the backward one.
    # A categorical distribution saves each component's entropy here. A Gaussian adds up the gradient with respect to
    # each log_std here, over a whole group of samples.
    float* totals

# The two results of a forward function, or the loss's derivatives with respect to them.
cdef struct Likelihood:
    real log_prob, entropy


cdef inline real exp_of_any(real x) noexcept nogil:
    """Return e^x for an x of either sign. The lanes' own `exp` takes no positive argument."""
    cdef real small = exp(-absolute(x))
    return where(x > 0.0, 1.0 / small, small)


cdef inline void apply_mask(const ActorCritic* model, const uint8_t* mask, float* logits) noexcept nogil:
    """Apply one sample's mask to its lane of the logits. A component with no allowed choice keeps them all."""
    cdef Py_ssize_t component, k, first = 0, end
    cdef uint8_t any_allowed
    for component in range(model.components):
        end, any_allowed = first + model.choices[component], 0
        for k in range(first, end):
            any_allowed |= mask[k]
        if any_allowed:
            for k in range(first, end):
                logits[k * TILE] = logits[k * TILE] if mask[k] else <float>MASKED_LOGIT
        first = end


cdef inline Likelihood categorical(const ActorCritic* model, LossRows rows) noexcept nogil:
    """Evaluate a categorical distribution for each component.

    This replaces the logits with log-probabilities, and saves the probabilities and each component's entropy.
    """
    cdef Likelihood result = Likelihood(real(0.0), real(0.0))
    cdef real best, total, log_total, inverse_total, log_p, p, entropy, taken
    cdef float* logits = rows.outputs
    cdef float* probabilities = rows.saved
    cdef Py_ssize_t component, k, count
    for component in range(model.components):
        count, taken = model.choices[component], load(rows.actions + component * TILE)
        best, total, entropy = load(logits), real(0.0), real(0.0)
        for k in range(1, count):
            best = maximum(best, load(logits + k * TILE))
        for k in range(count):
            log_p = load(logits + k * TILE) - best
            p = where(log_p < MIN_LOG_PROB, 0.0, exp(log_p))
            store(probabilities + k * TILE, p)
            total = total + p
        log_total, inverse_total = log(total), 1.0 / total
        for k in range(count):
            log_p, p = load(logits + k * TILE) - best - log_total, load(probabilities + k * TILE) * inverse_total
            store(logits + k * TILE, log_p)
            store(probabilities + k * TILE, p)
            entropy = entropy - p * log_p
            result.log_prob = result.log_prob + where(taken == <double>k, log_p, 0.0)
        store(rows.totals + component * TILE, entropy)
        result.entropy = result.entropy + entropy
        logits += count * TILE
        probabilities += count * TILE
    return result


cdef inline void categorical_gradient(const ActorCritic* model, LossRows rows, Likelihood d_loss) noexcept nogil:
    """Replace the outputs with the loss's gradient with respect to the logits."""
    cdef real taken, entropy, p, d_log_prob, d_entropy
    cdef Py_ssize_t component, k, at = 0
    for component in range(model.components):
        taken, entropy = load(rows.actions + component * TILE), load(rows.totals + component * TILE)
        for k in range(model.choices[component]):
            p = load(rows.saved + at)
            d_log_prob = where(taken == <double>k, 1.0, 0.0) - p
            d_entropy = -p * (load(rows.outputs + at) + entropy)
            store(rows.outputs + at, d_loss.log_prob * d_log_prob + d_loss.entropy * d_entropy)
            at += TILE


cdef inline Likelihood gaussian(const ActorCritic* model, LossRows rows, const float* inverse_std) noexcept nogil:
    """Evaluate a diagonal Gaussian, and save each action's distance from the mean in standard deviations."""
    cdef const float* log_std = model.actor.weights + extras_of(model.actor).start
    cdef real distance, squares = real(0.0)
    cdef double log_normalizer = 0
    cdef Py_ssize_t k
    for k in range(model.components):
        distance = (load(rows.actions + k * TILE) - load(rows.outputs + k * TILE)) * inverse_std[k]
        store(rows.saved + k * TILE, distance)
        squares = squares + square(distance)
        log_normalizer += log_std[k] + 0.9189385332046727  # The constant is log(2 pi) / 2.
    return Likelihood(-0.5 * squares - log_normalizer, real(log_normalizer + 0.5 * model.components))


cdef inline void gaussian_gradient(
    const ActorCritic* model, LossRows rows, const float* inverse_std, Likelihood d_loss
) noexcept nogil:
    """Replace the outputs with the loss's gradient with respect to the means, and add to that of the log_stds."""
    cdef real distance, log_std_gradient
    cdef Py_ssize_t k
    for k in range(model.components):
        distance = load(rows.saved + k * TILE)
        log_std_gradient = d_loss.log_prob * (square(distance) - 1.0) + d_loss.entropy
        store(rows.outputs + k * TILE, d_loss.log_prob * distance * inverse_std[k])
        store(rows.totals + k * TILE, load(rows.totals + k * TILE) + log_std_gradient)


cdef inline Likelihood bernoulli(const ActorCritic* model, LossRows rows) noexcept nogil:
    """Evaluate a Bernoulli distribution for each component, and save each one's probability of a 1."""
    cdef Likelihood result = Likelihood(real(0.0), real(0.0))
    cdef real logit, odds, p, softplus
    cdef Py_ssize_t k
    for k in range(model.components):
        logit = load(rows.outputs + k * TILE)
        odds = exp(maximum(-absolute(logit), MIN_LOG_PROB))  # These are the odds of the less likely outcome.
        p = where(logit > 0.0, 1.0, odds) / (1.0 + odds)
        softplus = maximum(logit, 0.0) + log(1.0 + odds)
        store(rows.saved + k * TILE, p)
        result.log_prob = result.log_prob + (load(rows.actions + k * TILE) * logit - softplus)
        result.entropy = result.entropy + (softplus - p * logit)
    return result


cdef inline void bernoulli_gradient(const ActorCritic* model, LossRows rows, Likelihood d_loss) noexcept nogil:
    """Replace the outputs with the loss's gradient with respect to the logits."""
    cdef real p, d_log_prob, d_entropy
    cdef Py_ssize_t k
    for k in range(model.components):
        p = load(rows.saved + k * TILE)
        d_entropy = -load(rows.outputs + k * TILE) * p * (1.0 - p)
        d_log_prob = load(rows.actions + k * TILE) - p
        store(rows.outputs + k * TILE, d_loss.log_prob * d_log_prob + d_loss.entropy * d_entropy)
