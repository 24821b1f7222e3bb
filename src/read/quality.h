/* How good a figure is, and why. Every output that has figures says so in these words. */
#pragma once

#include "base/base.h"

/* From the best to the worst. */
enum quality {
    QUALITY_EXACT,
    QUALITY_AT_LEAST,  /* the truth is no less */
    QUALITY_ESTIMATED, /* it may be off in either direction */
    QUALITY_CENSORED,  /* calls were left out that are unlike the rest, so it is biased */
};

/* Why a figure is not exact. These are bits, and a figure may have several. */
enum reason {
    REASON_LOST = 1,
    REASON_THRESHOLD = 2,
    REASON_BUDGET = 4,
    REASON_INFERRED = 8,   /* a call was found to be over, and nothing saw it end */
    REASON_PARTIAL = 16,   /* the trace, or the part of it that is read, holds only some of a call */
    REASON_SWITCH = 32,    /* a switch of stacks was noticed only at the next hook, or may have been missed */
    REASON_CLOCK = 64,     /* the ticks may have jumped meanwhile */
    REASON_TOO_DEEP = 128, /* a call lay beyond the shadow stack, so the function profile could not time it */
    REASON_NO_CLOCK =
        256, /* the program had forbidden reading the clock, so the function profile could not either */
    REASON_UNTIMED = 512,    /* the time of untimed calls is estimated from a timed sample */
    REASON_OVERHEAD = 1024,  /* an estimate of tracing's own cost has been taken out */
    REASON_BACKLOG = 2048,   /* as REASON_BUDGET, but because the recorder was behind */
    REASON_PRUNED = 4096,    /* a call tree had no room for a path during a part of the trace */
    REASON_UNMATCHED = 8192, /* a span's start or end found no partner, so that span was not timed */
    REASON_SAMPLED = 16384,  /* only some of the calls were looked into */
    REASON_FAULTS = 32768,   /* the time of page faults is judged by how closely they follow each other */
};

/* The reasons that say that some functions have calls without records. */
#define REASONS_OF_STEPS (REASON_BUDGET | REASON_BACKLOG)

enum figure {
    FIGURE_CALLS,
    FIGURE_TOTAL, /* one call's duration too */
    FIGURE_SELF,
    FIGURE_DURATIONS, /* the least, the greatest, a percentile or a ranking */
    FIGURE_COUNT,
};

struct mark {
    uint8_t quality;
    uint16_t reasons;
};

/* The quality of a figure of this kind that has these reasons. */
struct mark mark_of(enum figure figure, unsigned reasons);
/* For a figure that is worked out from inexact ones, and so has no bound. */
struct mark mark_estimated(unsigned reasons);

static inline struct mark mark_worse(struct mark first, struct mark second)
{
    return (struct mark){(uint8_t)max_u64(first.quality, second.quality), first.reasons | second.reasons};
}

struct mark_text {
    char text[128];
};

const char *quality_name(enum quality quality);
/* What goes before a figure: nothing, ">=", "~" or "*". */
const char *quality_sign(enum quality quality);
/* "lost records + threshold"; empty for none. */
struct mark_text reasons_text(unsigned reasons);
/* "censored: threshold"; empty if it is exact. */
struct mark_text mark_text(struct mark mark);
