/*
 * A digest of any amount of memory, at about the speed at which it can be read. It tells apart data that
 * differ by accident, and is no defence against someone who looks for a collision.
 */
#pragma once

#include "base/base.h"

#define DIGEST_WORDS 4

/* A zeroed one is the digest of nothing. */
struct digest {
    uint64_t words[DIGEST_WORDS];
};

/* The result also depends on how the data is divided among the calls. */
void digest_add(struct digest *digest, const void *data, size_t size);
bool digests_are_equal(const struct digest *a, const struct digest *b);
