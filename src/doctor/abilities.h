/* Checks what this machine allows. Each ability is tried out, where that is harmless. */
#pragma once

#include "base/error.h"

enum ability {
    ABILITY_RUNTIME,
    ABILITY_SHARED_MEMORY,
    ABILITY_RSEQ,
    ABILITY_COUNTER,
    ABILITY_DECODER,
    ABILITY_PTRACE,
    ABILITY_PERF,
    ABILITY_FUSE,
    ABILITY_NAMESPACES,
    ABILITY_TRACEFS,
    ABILITY_REAL_TIME,
    ABILITY_COUNT,
};

struct ability_kind {
    const char *name;
    const char *gives;
    int (*check)(struct error *error); /* if it fails, the error says how to get the ability */
};

extern const struct ability_kind abilities[ABILITY_COUNT];

static inline bool ability_is_essential(enum ability ability)
{
    return ability <= ABILITY_SHARED_MEMORY;
}
