/* libc's header is left out: it would give the plain names and those with "64" the same symbol. */
#include "runtime/interpose/resource_limits.h"

#include "base/system_call.h"
#include "runtime/core/loader.h"
#include "runtime/core/runtime.h"
#include "runtime/core/state.h"
#include "runtime/interpose/state.h"
#include "runtime/trail/join.h"

static struct padding_state *const padding = &interpose_state.padding;

static bool pads_limits(void)
{
    return LOAD(padding->has_started) && !LOAD(padding->has_stopped);
}

/* The dynamic section lies near the start of the runtime's writable part. A static program has none. */
#pragma weak _DYNAMIC

struct limit_padding runtime_padding(void)
{
    struct trail_header *header = join_header();
    return (struct limit_padding){&padding->log, header ? &header->paddings : NULL};
}

struct footprint runtime_footprint(void)
{
    uint64_t all = (uintptr_t)_end - (uintptr_t)__ehdr_start + LOAD(core_state.mapped_bytes);
    /* Code and shared mappings are not data. */
    uint64_t shared = runtime.joined ? TRAIL_CATALOG_OFFSET + limits_ring_bytes(&runtime.trail) : 0;
    uint64_t code = excess_over((uintptr_t)_DYNAMIC, (uintptr_t)__ehdr_start);
    return (struct footprint){{all, all > shared + code ? all - shared - code : all}};
}

void runtime_pad_limits(struct footprint footprint)
{
    STORE(padding->has_started, true);
    if (pads_limits())
        limits_pad(runtime_padding(), footprint);
}

void runtime_stop_padding(void)
{
    if (pads_limits() && limits_are_padded(runtime_padding()))
        limits_unpad(runtime_padding(), 0);
    STORE(padding->has_stopped, true);
}

static const struct limit *pad(int resource, const struct limit *own, struct limit *room)
{
    enum memory_limit which = limit_of_resource(resource);
    if (!pads_limits() || !own || which == MEMORY_LIMIT_COUNT)
        return own;
    *room = limit_padded(runtime_padding(), which, *own, runtime_footprint());
    return room;
}

static int unpad(int result, int resource, struct limit *limit)
{
    enum memory_limit which = limit_of_resource(resource);
    if (pads_limits() && result == 0 && limit && which != MEMORY_LIMIT_COUNT)
        *limit = limit_unpadded(runtime_padding(), which, *limit);
    return result;
}

static bool is_own_limit(int pid, int resource)
{
    return !pid || (pads_limits() && limit_of_resource(resource) != MEMORY_LIMIT_COUNT &&
                    !LOAD(runtime.confined) && pid == SYSTEM_CALL(SYS_getpid));
}

/* The runtime's own calls come here too, and a static program has no next definition. */
static int call_kernel(int pid, int resource, const struct limit *limit, struct limit *old)
{
    return (int)system_call_with_errno((long[7]){SYS_prlimit64, pid, resource, (long)limit, (long)old});
}

#define LIMIT_WRAPPERS(get, set, get_and_set)                                                                \
    EXPORTED int get(int resource, struct limit *limit)                                                      \
    {                                                                                                        \
        return unpad(NEXT(get) ? NEXT(get)(resource, limit) : call_kernel(0, resource, NULL, limit),         \
                     resource, limit);                                                                       \
    }                                                                                                        \
                                                                                                             \
    EXPORTED int set(int resource, const struct limit *limit)                                                \
    {                                                                                                        \
        struct limit room;                                                                                   \
        return NEXT(set)(resource, pad(resource, limit, &room));                                             \
    }                                                                                                        \
                                                                                                             \
    EXPORTED int get_and_set(int pid, int resource, const struct limit *limit, struct limit *old)            \
    {                                                                                                        \
        struct limit room;                                                                                   \
        limit = is_own_limit(pid, resource) ? pad(resource, limit, &room) : limit;                           \
        return unpad(NEXT(get_and_set)(pid, resource, limit, old), resource, old);                           \
    }

LIMIT_WRAPPERS(getrlimit, setrlimit, prlimit)
LIMIT_WRAPPERS(getrlimit64, setrlimit64, prlimit64)
