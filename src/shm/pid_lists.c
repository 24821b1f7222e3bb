#include "shm/pid_lists.h"

#include "clock/clock.h"
#include "shm/registry.h"

/* An entry lies within this many places of where its hash points. */
#define PLACES_TRIED 32
#define LIST_ID_BITS 11
#define ADDED_BITS 26
#define ADDED_UNKNOWN ((1U << ADDED_BITS) - 1)

union descendant {
    uint64_t word;
    struct {
        uint64_t tid : 22;               /* the kernel has no larger ones */
        uint64_t list : 5;               /* which instance's, and which of its lists */
        uint64_t list_id : LIST_ID_BITS; /* if the list has another by now, the entry means nothing */
        uint64_t added_s : ADDED_BITS;   /* on CLOCK_BOOTTIME, rounded up */
    };
};

static union descendant entry_for(struct pid_lists lists, enum pid_list_use use, uint32_t tid)
{
    return (union descendant){
        .tid = tid, .list = lists.instance * PID_LIST_COUNT + use, .list_id = lists.settings->pids[use].id};
}

static uint64_t *place_of(struct pid_lists lists, union descendant entry, unsigned attempt)
{
    uint64_t first = hash_address((uint64_t)entry.tid << 8 | entry.list, __builtin_ctz(DESCENDANT_LIMIT));
    return &lists.descendants->entries[(first + attempt) % DESCENDANT_LIMIT];
}

static bool is_in_same_list(union descendant a, union descendant b)
{
    return a.word && a.list == b.list && a.list_id == b.list_id;
}

static bool has_entry(struct pid_lists lists, union descendant wanted)
{
    for (unsigned attempt = 0; attempt < PLACES_TRIED; attempt++) {
        union descendant entry = {LOAD(*place_of(lists, wanted, attempt))};
        if (entry.tid == wanted.tid && is_in_same_list(entry, wanted))
            return true;
    }
    return false;
}

unsigned pid_lists_following(const struct settings *settings)
{
    unsigned uses = 0;
    for (enum pid_list_use use = 0; use < PID_LIST_COUNT; use++) {
        bool is_for_events = use == PIDS_FOR_EVENTS || use == PIDS_NOT_FOR_EVENTS;
        if (settings->pids[use].count &&
            (settings->options & (is_for_events ? OPTION_EVENT_FORK : OPTION_FUNCTION_FORK)))
            uses |= 1U << use;
    }
    return uses;
}

unsigned pid_lists_holding(struct pid_lists lists, uint32_t tid)
{
    unsigned uses = 0;
    for (enum pid_list_use use = 0; use < PID_LIST_COUNT; use++) {
        const struct pid_list *list = &lists.settings->pids[use];
        size_t count = min_u64(LOAD(list->count), PID_LIST_LIMIT);
        size_t at = 0;
        while (at < count && list->tids[at] != tid)
            at++;
        if (at < count || (count && has_entry(lists, entry_for(lists, use, tid))))
            uses |= 1U << use;
    }
    return uses;
}

bool pid_lists_admit(const struct settings *settings, unsigned holding, enum pid_list_use use)
{
    enum pid_list_use opposite = use == PIDS_FOR_EVENTS ? PIDS_NOT_FOR_EVENTS : PIDS_NOT_FOR_FUNCTIONS;
    return (!LOAD(settings->pids[use].count) || (holding >> use & 1)) && !(holding >> opposite & 1);
}

/* With `asks`, it also takes the place of a thread that has ended. */
static bool put_entry(struct pid_lists lists, union descendant added, bool asks)
{
    for (unsigned attempt = 0; attempt < PLACES_TRIED; attempt++) {
        uint64_t *place = place_of(lists, added, attempt);
        union descendant old = {LOAD(*place)};
        bool is_free = !old.word || (old.list == added.list && old.list_id != added.list_id) ||
                       (asks && !owner_is_alive(old.tid));
        if (is_free && COMPARE_EXCHANGE(*place, old.word, added.word))
            return true;
    }
    return false;
}

bool pid_lists_add(struct pid_lists lists, unsigned uses, uint32_t tid, bool may_ask)
{
    bool fits = true;
    FOR_EACH_SLOT (use, uses) {
        union descendant entry = entry_for(lists, use, tid);
        entry.added_s =
            may_ask ? min_u64(clock_read(NULL, CLOCK_BOOTTIME) / NS_PER_S + 1, ADDED_UNKNOWN) : ADDED_UNKNOWN;
        fits &= has_entry(lists, entry) || put_entry(lists, entry, false) ||
                (may_ask && put_entry(lists, entry, true));
    }
    return fits;
}

void pid_lists_forget(struct pid_lists lists, uint32_t tid, uint64_t start_ns)
{
    for (enum pid_list_use use = 0; use < PID_LIST_COUNT; use++) {
        union descendant wanted = entry_for(lists, use, tid);
        for (unsigned attempt = 0; attempt < PLACES_TRIED && lists.settings->pids[use].count; attempt++) {
            uint64_t *place = place_of(lists, wanted, attempt);
            union descendant entry = {LOAD(*place)};
            bool is_earlier = entry.added_s == ADDED_UNKNOWN ? start_ns == UINT64_MAX
                                                             : entry.added_s <= start_ns / NS_PER_S;
            if (entry.tid == tid && entry.list == wanted.list && is_earlier)
                COMPARE_EXCHANGE(*place, entry.word, 0);
        }
    }
}

size_t pid_lists_descendants(struct pid_lists lists, enum pid_list_use use, uint32_t tids[DESCENDANT_LIMIT])
{
    size_t count = 0;
    for (size_t i = 0; i < DESCENDANT_LIMIT && lists.settings->pids[use].count; i++) {
        union descendant entry = {LOAD(lists.descendants->entries[i])};
        if (is_in_same_list(entry, entry_for(lists, use, 0)) && owner_is_alive(entry.tid))
            tids[count++] = entry.tid;
    }
    return count;
}

/* Entries have few bits for a list's id, so they may be left from a much earlier list that had the same. */
static void remove_entries_of(struct pid_lists lists, enum pid_list_use use)
{
    for (size_t i = 0; i < DESCENDANT_LIMIT; i++) {
        union descendant entry = {LOAD(lists.descendants->entries[i])};
        if (is_in_same_list(entry, entry_for(lists, use, 0)))
            COMPARE_EXCHANGE(lists.descendants->entries[i], entry.word, 0);
    }
}

void pid_lists_prepare(struct descendants *descendants, struct settings *settings, unsigned instance)
{
    unsigned following = pid_lists_following(settings);
    for (enum pid_list_use use = 0; use < PID_LIST_COUNT; use++) {
        struct pid_list *list = &settings->pids[use];
        if (list->count && !list->id) {
            list->id = FETCH_ADD(descendants->lists_named, 1) % ((1U << LIST_ID_BITS) - 1) + 1;
            remove_entries_of((struct pid_lists){descendants, settings, instance}, use);
        }
        if (!(following >> use & 1))
            list->follows_since_ns = 0;
        else if (!list->follows_since_ns)
            list->follows_since_ns = clock_read(NULL, CLOCK_BOOTTIME);
    }
}
