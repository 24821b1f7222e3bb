/* The wrappers of the functions that wait or wake, which have more arguments than interpose.h provides for.
 */
#pragma once

#include "runtime/waits/waiting.h"

/* __recvfrom_chk() has the most. The words beyond a function's own arguments are passed on, but never used.
 */
#define BLOCKING_CALL_WORDS 7

struct blocking_call {
    const struct interposed_target *target;
    long words[BLOCKING_CALL_WORDS];
};

typedef long blocking_function(long, long, long, long, long, long, long);

static inline long blocking_call_on(const struct blocking_call *call)
{
    const long *words = call->words;
    blocking_function *next = LOAD(call->target->definition.address);
    return next(words[0], words[1], words[2], words[3], words[4], words[5], words[6]);
}

/* For a function that returns an int. */
static inline int blocking_call_for_int(const struct blocking_call *call)
{
    return (int)blocking_call_on(call);
}

/* Times a call whose wait has no waker. */
static inline long blocking_call_timed(const struct blocking_call *call, enum wait_call name,
                                       enum wait_kind kind)
{
    struct timed_wait wait;
    wait_begin(&wait, name, kind);
    long result = blocking_call_on(call);
    wait_end(&wait, OUTCOME_UNWOKEN);
    return result;
}

/* Like DEFINE_INTERPOSED, for a list of X(name, body). `body` is evaluated only while waits are recorded. */
#define BLOCKING_INDEX(name, body) AT_##name,
#define BLOCKING_ROW(name, body)                                                                             \
    {#name, (void *)interpose_##name, INTERPOSE_WAITS, &INTERPOSED_TARGETS[AT_##name]},
#define BLOCKING_WRAPPER(name, body)                                                                         \
    static long interpose_##name(long first, long second, long third, long fourth, long fifth, long sixth,   \
                                 long seventh)                                                               \
    {                                                                                                        \
        const struct blocking_call *call = &(struct blocking_call){                                          \
            &INTERPOSED_TARGETS[AT_##name], {first, second, third, fourth, fifth, sixth, seventh}};          \
        return waits_are_on() ? (body) : blocking_call_on(call);                                             \
    }
#define DEFINE_BLOCKING(list)                                                                                \
    enum {                                                                                                   \
        list(BLOCKING_INDEX)                                                                                 \
    };                                                                                                       \
    list(BLOCKING_WRAPPER) const struct interposed_function INTERPOSED_TABLE[] = {list(BLOCKING_ROW){0}};    \
    _Static_assert(COUNT_OF(INTERPOSED_TABLE) - 1 == COUNT_OF(INTERPOSED_TARGETS), "each row has a target")
