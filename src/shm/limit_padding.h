/*
 * The runtime's mappings count against the limits on address space and on data (ulimit -v and -d), and nobody
 * knows how much of those a program needs. So the kernel is given a *padded* limit: the program's own, plus
 * the runtime's footprint. getrlimit() shows the program its own, and a log records which own limit each
 * padded one stands for.
 *
 * A hard limit that ftrail inherits is never raised. Where that leaves no room to pad, a program is traced
 * only if its limit is some gigabytes, and the footprint a small share of it.
 */
#pragma once

#include "shm/untraced.h"

#define NO_LIMIT UINT64_MAX
#define PADDING_LOG_LENGTH 32

enum memory_limit {
    LIMIT_ADDRESS_SPACE,
    LIMIT_DATA,
    MEMORY_LIMIT_COUNT,
};

/* The kernel's struct rlimit64. */
struct limit {
    uint64_t soft;
    uint64_t hard;
};

struct padding_log {
    uint32_t count; /* of all entries so far; the oldest are overwritten */
    struct padding_entry {
        uint32_t tag; /* enum memory_limit plus 1, or 0 while add_entry() writes; look_up() acquires it */
        struct limit padded;
        struct limit own;
    } entries[PADDING_LOG_LENGTH];
};

struct limit_padding {
    struct padding_log *own;    /* this process's */
    struct padding_log *shared; /* the trail's, from which a new program learns what it inherited; or NULL */
};

/* What the runtime has mapped, as each limit counts it. */
struct footprint {
    uint64_t bytes[MEMORY_LIMIT_COUNT];
};

/* The size of the rings that a process maps when it joins. */
uint64_t limits_ring_bytes(const struct trail *trail);

/* For an RLIMIT_ number; MEMORY_LIMIT_COUNT if that limit is never padded. */
enum memory_limit limit_of_resource(int resource);
/* The program's own limit, given the kernel's. */
struct limit limit_unpadded(struct limit_padding padding, enum memory_limit which, struct limit padded);
/* What the kernel must be given when the program asks for `own`. */
struct limit limit_padded(struct limit_padding padding, enum memory_limit which, struct limit own,
                          struct footprint footprint);

/* Why the limits on memory and on the stack leave no room for the runtime, if they do not. */
enum untraced_reason limits_check(struct limit_padding padding, struct footprint footprint, bool may_pad);
/* Whether either limit on memory is set. */
bool limits_are_set(void);
/* Whether `ulimit -s` leaves room. It needs next to no stack itself. */
bool limits_allow_stack(void);
/* Pads this process's soft limits, as far as the hard ones allow. */
void limits_pad(struct limit_padding padding, struct footprint footprint);
bool limits_are_padded(struct limit_padding padding);
/*
 * Takes the padding off the limits of process `pid`, or of the caller if that is 0. Hard limits stay lowered.
 */
void limits_unpad(struct limit_padding padding, int pid);
