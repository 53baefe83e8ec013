/* Two loops that measure the machine's limits, as upper bounds on the speed of a step and of a network. */

#include <stdint.h>
#include <string.h>

/* Does the minimum work of any step: it reads the actions, and writes outputs of the right size. */
void floor_steps(long steps, long envs, const uint32_t* actions, long action_words, float* observations, long size,
                 float* rewards, uint8_t* terminated, uint8_t* truncated) {
    for (long step = 0; step < steps; step++) {
        uint32_t seen = 0;
        for (long i = 0; i < envs * action_words; i++) seen |= actions[i];
        memset(observations, seen & 1, envs * size * sizeof(float));
        memset(rewards, seen & 1, envs * sizeof(float));
        memset(terminated, seen & 1, envs);
        memset(truncated, seen & 1, envs);
        __asm__ volatile("" ::: "memory"); /* Without this, the compiler would keep only the last step. */
    }
}

#if defined(__AVX512F__)
typedef float Vector __attribute__((vector_size(64)));
#elif defined(__AVX__)
typedef float Vector __attribute__((vector_size(32)));
#else
typedef float Vector __attribute__((vector_size(16)));
#endif

/* Does independent multiply-adds in registers, and returns how many. */
double multiply_adds(void) {
    enum { CHAINS = 12, ROUNDS = 200000 };
    static volatile Vector opaque;
    Vector sums[CHAINS], factor = opaque;
    for (int k = 0; k < CHAINS; k++) sums[k] = opaque;
    for (int round = 0; round < ROUNDS; round++)
        for (int k = 0; k < CHAINS; k++) sums[k] = sums[k] * factor + factor;
    for (int k = 0; k < CHAINS; k++) opaque = sums[k];
    return (double)CHAINS * ROUNDS * (sizeof(Vector) / sizeof(float));
}
