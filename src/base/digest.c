#include "base/digest.h"

#include <string.h>

#define BLOCK_BYTES (DIGEST_WORDS * sizeof(uint64_t))

/* Both halves of the product are kept, so that each bit of the input reaches every bit of the result. */
ALWAYS_INLINE uint64_t mix(uint64_t state, const uint8_t *bytes)
{
    uint64_t word;
    __builtin_memcpy(&word, bytes, sizeof word);
    unsigned __int128 product =
        (unsigned __int128)((state ^ word) + HASH_SEED) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* The four words do not depend on each other, so their multiplications overlap. */
static void add_blocks(struct digest *digest, const uint8_t *at, size_t count)
{
    struct digest state = *digest;
    for (; count; count--, at += BLOCK_BYTES) {
        state.words[0] = mix(state.words[0], at);
        state.words[1] = mix(state.words[1], at + sizeof(uint64_t));
        state.words[2] = mix(state.words[2], at + 2 * sizeof(uint64_t));
        state.words[3] = mix(state.words[3], at + 3 * sizeof(uint64_t));
    }
    *digest = state;
}

void digest_add(struct digest *digest, const void *data, size_t size)
{
    size_t rest = size % BLOCK_BYTES;
    add_blocks(digest, data, size / BLOCK_BYTES);
    uint64_t last[2 * DIGEST_WORDS] = {[DIGEST_WORDS] = size};
    if (rest)
        memcpy(last, (const uint8_t *)data + size - rest, rest);
    add_blocks(digest, (const uint8_t *)last, 2);
    /* Each word takes in the others, so that a part of the digest can stand for the whole. */
    for (size_t i = 0; i < 2 * DIGEST_WORDS; i++)
        digest->words[(i + 1) % DIGEST_WORDS] += mix(i, (const uint8_t *)&digest->words[i % DIGEST_WORDS]);
}

bool digests_are_equal(const struct digest *a, const struct digest *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}
