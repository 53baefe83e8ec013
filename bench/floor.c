/* The least that any step must do: read the actions, and write outputs of the right size. */

#include <stdint.h>
#include <string.h>

void floor_steps(long steps, long envs, const uint32_t* actions, long action_words, float* observations, long size,
                 float* rewards, uint8_t* terminated, uint8_t* truncated) {
    for (long step = 0; step < steps; step++) {
        uint32_t seen = 0;
        for (long i = 0; i < envs * action_words; i++) seen |= actions[i];
        memset(observations, seen & 1, envs * size * sizeof(float));
        memset(rewards, seen & 1, envs * sizeof(float));
        memset(terminated, seen & 1, envs);
        memset(truncated, seen & 1, envs);
        __asm__ volatile("" ::: "memory"); /* or the compiler keeps only the last step */
    }
}
