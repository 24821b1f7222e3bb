/*
 * A list of probes never changes. A new one takes its place in every site, and the old one is retired: it is
 * kept until no thread can be reading it.
 *
 * Readers count themselves in one of two sets of counters, the *sides*, and the epoch's parity says which.
 * The epoch moves on only when the other side is empty. So once it has moved twice since a list was retired,
 * each side has been seen empty, and the list can be freed.
 */
#include "runtime/events/tracepoint_probes.h"

#include "runtime/core/heap.h"
#include "runtime/core/lock.h"
#include "runtime/events/sites.h"
#include "runtime/events/state.h"

#include <errno.h>
#include <string.h>

#define TICKET_FORK_SHIFT (READER_SHARD_BITS + 1)
#define GRACE_MOVES 2
#define GRACE_NAP_NS (100 * NS_PER_US)

struct probe_list {
    struct probe_list *next_retired;
    uint64_t retired_at;
    size_t count;
    struct ftrail_probe probes[];
};

/* A tracepoint that has had a probe. */
struct tracepoint {
    struct tracepoint *next;
    struct probe_list *list;
    size_t name_bytes;
    char names[];
};

static struct tracepoint_registry *const registry = &events_state.tracepoints;

unsigned probes_enter(void)
{
    unsigned shard = (unsigned)hash_address((uintptr_t)__builtin_thread_pointer(), READER_SHARD_BITS);
    unsigned side = LOAD(registry->epoch) % 2;
    /* Pairs with the fence in move_epoch(): either that sees this reader, or the reader sees the new list. */
    __atomic_fetch_add(&registry->readers[shard].sides[side], 1, __ATOMIC_SEQ_CST);
    return registry->forks << TICKET_FORK_SHIFT | shard << 1 | side;
}

void probes_leave(unsigned ticket)
{
    unsigned place = ticket - (registry->forks << TICKET_FORK_SHIFT);
    if (place >> TICKET_FORK_SHIFT == 0)
        __atomic_fetch_sub(&registry->readers[place / 2].sides[place % 2], 1, __ATOMIC_RELEASE);
}

void probes_after_fork_in_child(void)
{
    registry->forks++;
    for (size_t shard = 0; registry->first && shard < COUNT_OF(registry->readers); shard++)
        registry->readers[shard].sides[0] = registry->readers[shard].sides[1] = 0;
}

static size_t list_bytes(size_t count)
{
    return sizeof(struct probe_list) + (count + 1) * sizeof(struct ftrail_probe);
}

/* Never waits. Returns whether the epoch moved. */
static bool move_epoch(void)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    for (size_t shard = 0; shard < COUNT_OF(registry->readers); shard++)
        if (LOAD_ACQUIRE(registry->readers[shard].sides[(registry->epoch + 1) % 2]))
            return false;
    STORE(registry->epoch, registry->epoch + 1);
    for (struct probe_list **link = &registry->retired; *link;) {
        struct probe_list *list = *link;
        if (registry->epoch - list->retired_at >= GRACE_MOVES) {
            *link = list->next_retired;
            heap_give_back(list, list_bytes(list->count));
        } else {
            link = &list->next_retired;
        }
    }
    return true;
}

void probes_synchronize(void)
{
    runtime_lock();
    for (uint64_t start = registry->epoch; registry->epoch - start < GRACE_MOVES;) {
        if (!move_epoch()) {
            runtime_unlock();
            runtime_nap(GRACE_NAP_NS);
            runtime_lock();
        }
    }
    runtime_unlock();
}

static size_t name_bytes(const char *names)
{
    size_t size = 0;
    for (int text = 0; text < 3; text++)
        size += strlen(names + size) + 1;
    return size;
}

static bool is_named(const struct tracepoint *tracepoint, const char *names)
{
    return spans_equal((struct span){tracepoint->names, tracepoint->name_bytes},
                       (struct span){names, name_bytes(names)});
}

static struct tracepoint *find_tracepoint(const char *names)
{
    struct tracepoint *tracepoint = registry->first;
    while (tracepoint && !is_named(tracepoint, names))
        tracepoint = tracepoint->next;
    return tracepoint;
}

static void connect_module(const struct tracepoint *tracepoint, const struct ftrail_module *module)
{
    for (struct ftrail_site *site = module->first; site < module->end; site++) {
        if (site->type <= FTRAIL_SITE_EVENT && is_named(tracepoint, site_target(&site->names))) {
            STORE_RELEASE(site->probes, tracepoint->list ? tracepoint->list->probes : NULL);
            site_update_gate(site);
        }
    }
}

void probes_connect(const struct ftrail_module *module)
{
    for (const struct tracepoint *tracepoint = registry->first; tracepoint; tracepoint = tracepoint->next)
        connect_module(tracepoint, module);
}

/* Where the probe is in the list; else the list's length. */
static size_t find_probe(const struct probe_list *list, struct ftrail_probe probe)
{
    size_t at = 0;
    while (at < list->count &&
           (list->probes[at].function != probe.function || list->probes[at].data != probe.data))
        at++;
    return at;
}

/*
 * Replaces the tracepoint's list with a copy that has `added` inserted at index `at`. If `added` is NULL, the
 * copy lacks the probe at that index instead.
 */
static int replace_list(struct tracepoint *tracepoint, size_t at, const struct ftrail_probe *added)
{
    struct probe_list *old = tracepoint->list;
    size_t old_count = old ? old->count : 0;
    size_t count = added ? old_count + 1 : old_count - 1;
    struct probe_list *list = NULL;
    if (count) {
        list = heap_take(list_bytes(count));
        if (!list)
            return -ENOMEM;
        for (size_t i = 0; i <= old_count; i++) {
            if (added && i == at)
                list->probes[list->count++] = *added;
            if (i < old_count && (added || i != at))
                list->probes[list->count++] = old->probes[i];
        }
    }
    tracepoint->list = list;
    for (const struct ftrail_module *module = sites_modules(); module; module = module->next)
        connect_module(tracepoint, module);
    if (old) {
        old->retired_at = registry->epoch;
        old->next_retired = registry->retired;
        registry->retired = old;
    }
    move_epoch();
    return 0;
}

int probes_add(const char *names, struct ftrail_probe probe)
{
    struct tracepoint *tracepoint = find_tracepoint(names);
    if (!probe.function)
        return -EINVAL;
    if (!tracepoint) {
        /* The names may be those of a library that is unloaded later. */
        tracepoint = heap_take(sizeof *tracepoint + name_bytes(names));
        if (!tracepoint)
            return -ENOMEM;
        *tracepoint = (struct tracepoint){.next = registry->first, .name_bytes = name_bytes(names)};
        memcpy(tracepoint->names, names, tracepoint->name_bytes);
        registry->first = tracepoint;
    }
    const struct probe_list *list = tracepoint->list;
    if (list && find_probe(list, probe) < list->count)
        return -EEXIST;
    size_t at = 0;
    while (list && at < list->count && list->probes[at].priority >= probe.priority)
        at++;
    return replace_list(tracepoint, at, &probe);
}

int probes_remove(const char *names, struct ftrail_probe probe)
{
    struct tracepoint *tracepoint = find_tracepoint(names);
    if (!tracepoint || !tracepoint->list)
        return -ENOENT;
    size_t at = find_probe(tracepoint->list, probe);
    return at < tracepoint->list->count ? replace_list(tracepoint, at, NULL) : -ENOENT;
}
