/* The moves of functions between levels (shm/call_level.h), and what they mean for a function's figures. */
#pragma once

#include "base/cursor.h"
#include "base/id_map.h"
#include "base/memory.h"
#include "shm/call_level.h"

struct level_step {
    uint64_t time;
    uint32_t pid;
    uint32_t function;
    uint8_t level;
    uint8_t cause;
};

/* The worst that has happened to a function's calls, in any process. */
struct coverage {
    uint8_t level;    /* the lowest */
    uint16_t reasons; /* why some of its calls have no records */
};

/* A zeroed struct has none. */
struct steps {
    ARRAY(struct level_step) all;
    struct id_map coverages; /* from a function's id to its struct coverage, packed */
    uint16_t reasons;        /* those of any function */
};

/* Takes a catalog entry of type CATALOG_STEPS or CATALOG_DROPS. False if it is malformed. */
bool steps_add(struct steps *steps, uint32_t type, struct cursor payload);
void steps_deinit(struct steps *steps);

struct coverage steps_coverage(const struct steps *steps, uint32_t function);

static inline struct coverage coverage_worse(struct coverage first, struct coverage second)
{
    return (struct coverage){(uint8_t)max_u64(first.level, second.level), first.reasons | second.reasons};
}

/* "the budget stepped down 3 functions to untimed, 1 to off", or NULL. The caller frees it. */
char *steps_summary(const struct steps *steps, enum call_level from_level);

const char *level_name(enum call_level level);
const char *step_cause_name(enum step_cause cause);
