/*
 * A key may lie in either of two buckets of eight slots. Each slot has an entry, and a tag. The tags of a
 * bucket share a cache line, so a search reads two lines. A tag has a part of the key, a version and a state:
 *
 *     free ──► busy ──► open ──► free            an end, or a new start with the same key, has taken it
 *                        └─────► busy            a new start has found both buckets full
 *
 * Every step but the second is a compare-exchange, and the version rises with each claim. So a thread that
 * copies an entry and then frees the tag that it saw before knows that its copy is whole. Nobody waits for a
 * busy slot: if its writer is killed there, that one slot is lost.
 *
 * When both buckets are full, their oldest entry gives way. Starts that never end thus cannot fill the table
 * for good, and they make room before those that still may.
 *
 * Fields that do not fit an entry go on in a chain of further entries, which lie in other buckets, and are
 * found only through the first. A link holds the tag that it expects, so it is harmless once that has
 * changed.
 */
#include "shm/span_table.h"

#include "arch/arch.h"

#include <errno.h>

#define WAYS 8
#define PIECE_BYTES 64
#define MOST_PIECES (UINT16_MAX / PIECE_BYTES + 1)
#define CLAIM_TRIES 8
#define HEAD_BYTES round_up(sizeof(struct span_table_head), LARGEST_PAGE_BYTES)

#define TAG_BUSY 1
#define TAG_OPEN 2
#define TAG_IS_FIRST 4 /* it is not a later piece of a chain */
#define TAG_FLAGS 7
#define TAG_VERSION_STEP 8
#define TAG_VERSION UINT64_C(0xfffffff8)
#define TAG_KEY (~UINT64_C(0xffffffff))

struct span_link {
    uint64_t tag; /* 0 at the end of a chain */
    uint32_t slot;
};

struct span_entry {
    uint64_t key;
    struct span_link next;
    struct span_start start; /* a later piece has only the time */
    uint8_t piece[PIECE_BYTES];
};

_Static_assert(sizeof(struct span_entry) == 128, "an entry fills two cache lines");

size_t span_table_bytes(struct span_place place)
{
    if (place.entries < SPAN_LEAST_ENTRIES || place.entries > SPAN_MOST_ENTRIES ||
        (place.entries & (place.entries - 1)))
        return 0;
    return round_up(HEAD_BYTES + place.entries * (sizeof(uint64_t) + sizeof(struct span_entry)),
                    LARGEST_PAGE_BYTES);
}

struct span_table span_table_at(void *bytes, struct span_place place)
{
    uint64_t *tags = (uint64_t *)((char *)bytes + HEAD_BYTES);
    return (struct span_table){bytes, tags, (struct span_entry *)(tags + place.entries),
                               (uint32_t)(place.entries / WAYS)};
}

/* The first slots of all buckets have their entries side by side, so a table with few starts uses few pages.
 */
static struct span_entry *entry_of(const struct span_table *table, uint32_t slot)
{
    return &table->entries[slot % WAYS * table->buckets + slot / WAYS];
}

/* The slot of one of the key's 2 * WAYS places. The two buckets always differ. */
static uint32_t slot_of(const struct span_table *table, uint64_t key, unsigned place)
{
    uint32_t bucket = (uint32_t)key ^ (place < WAYS ? 0 : (uint32_t)(key >> 32) | 1);
    return (bucket & (table->buckets - 1)) * WAYS + place % WAYS;
}

static bool release(const struct span_table *table, struct span_link link)
{
    return COMPARE_EXCHANGE(table->tags[link.slot], link.tag, link.tag & TAG_VERSION);
}

/*
 * Frees a chain, and copies `size` bytes of it, if `to` is given. Returns false if a part of it had been
 * taken for something else.
 */
static bool release_chain(const struct span_table *table, struct span_link link, uint8_t *to, size_t size)
{
    size_t done = 0;
    for (size_t pieces = 0; link.tag && pieces < MOST_PIECES; pieces++) {
        if (link.slot >= table->buckets * WAYS)
            return false;
        const struct span_entry *entry = entry_of(table, link.slot);
        struct span_link next = {LOAD(entry->next.tag), LOAD(entry->next.slot)};
        size_t length = min_u64(size - done, PIECE_BYTES);
        if (length)
            __builtin_memcpy(to + done, entry->piece, length);
        done += length;
        if (!release(table, link))
            return false;
        link = next;
    }
    return done == size;
}

/* A free slot of the emptier bucket, or else the oldest entry. Returns false if every slot is busy. */
static bool choose_slot(const struct span_table *table, uint64_t key, struct span_link *chosen)
{
    struct span_link first_free[2] = {{0}};
    unsigned free_counts[2] = {0};
    for (unsigned place = 2 * WAYS; place--;) {
        uint32_t slot = slot_of(table, key, place);
        uint64_t tag = LOAD(table->tags[slot]);
        if (!(tag & TAG_FLAGS)) {
            first_free[place / WAYS] = (struct span_link){tag, slot};
            free_counts[place / WAYS]++;
        }
    }
    *chosen = first_free[free_counts[1] > free_counts[0]];
    if (free_counts[0] || free_counts[1])
        return true;
    uint64_t oldest = UINT64_MAX;
    for (unsigned place = 0; place < 2 * WAYS; place++) {
        uint32_t slot = slot_of(table, key, place);
        uint64_t tag = LOAD_ACQUIRE(table->tags[slot]);
        uint64_t time = tag & TAG_OPEN ? LOAD(entry_of(table, slot)->start.time) : 0;
        if (!(tag & TAG_BUSY) && time < oldest) {
            oldest = time;
            *chosen = (struct span_link){tag, slot};
        }
    }
    return oldest != UINT64_MAX;
}

/* Makes a slot busy, and returns the tag that it will have when it is open. That is 0 if it has found none.
 */
static struct span_link claim_slot(const struct span_table *table, uint64_t key, uint32_t *dropped)
{
    for (unsigned tries = 0; tries < CLAIM_TRIES; tries++) {
        struct span_link old;
        if (!choose_slot(table, key, &old))
            break;
        uint64_t tag = (key & TAG_KEY) | ((old.tag + TAG_VERSION_STEP) & TAG_VERSION);
        if (!COMPARE_EXCHANGE(table->tags[old.slot], old.tag, tag | TAG_BUSY))
            continue;
        /* A start that loses a later piece is counted when its end comes, or when its first piece goes too.
         */
        *dropped += (old.tag & TAG_IS_FIRST) != 0;
        if (old.tag & TAG_OPEN)
            release_chain(table, entry_of(table, old.slot)->next, NULL, 0);
        return (struct span_link){tag | TAG_OPEN, old.slot};
    }
    return (struct span_link){0};
}

/* Returns the first piece of the start with this key, or a link whose tag is 0. */
static struct span_link find(const struct span_table *table, uint64_t key)
{
    for (unsigned place = 0; place < 2 * WAYS; place++) {
        uint32_t slot = slot_of(table, key, place);
        /* This pairs with the release in span_table_open(), which comes after the whole chain is written. */
        uint64_t tag = LOAD_ACQUIRE(table->tags[slot]);
        if ((tag & ~TAG_VERSION) == ((key & TAG_KEY) | TAG_OPEN | TAG_IS_FIRST) &&
            LOAD(entry_of(table, slot)->key) == key)
            return (struct span_link){tag, slot};
    }
    return (struct span_link){0};
}

static bool discard(const struct span_table *table, struct span_link first)
{
    const struct span_entry *entry = entry_of(table, first.slot);
    struct span_link rest = {LOAD(entry->next.tag), LOAD(entry->next.slot)};
    if (!release(table, first))
        return false;
    release_chain(table, rest, NULL, 0);
    return true;
}

struct span_claim span_table_add(const struct span_table *table, uint64_t key, const struct span_start *start,
                                 const uint8_t *fields)
{
    struct span_link old = find(table, key);
    struct span_claim claim = {.has_replaced = old.tag && discard(table, old)};
    struct span_link next = {0};
    for (size_t piece = excess_over(start->size, 1) / PIECE_BYTES;; piece--) {
        struct span_link link = claim_slot(table, piece ? hash_mix(key + piece) : key, &claim.dropped);
        if (!link.tag) {
            release_chain(table, next, NULL, 0);
            claim.dropped++;
            return claim;
        }
        struct span_entry *entry = entry_of(table, link.slot);
        entry->key = key;
        entry->next = next;
        entry->start = *start;
        __builtin_memcpy(entry->piece, fields + piece * PIECE_BYTES,
                         min_u64(start->size - piece * PIECE_BYTES, PIECE_BYTES));
        if (!piece) {
            claim.tag = link.tag | TAG_IS_FIRST;
            claim.slot = link.slot;
            return claim;
        }
        STORE_RELEASE(table->tags[link.slot], link.tag);
        next = link;
    }
}

void span_table_open(const struct span_table *table, struct span_claim claim, uint64_t time)
{
    if (!claim.tag)
        return;
    STORE(entry_of(table, claim.slot)->start.time, time);
    STORE_RELEASE(table->tags[claim.slot], claim.tag);
}

int span_table_take(const struct span_table *table, uint64_t key, struct span_start *start, uint8_t *fields,
                    size_t room)
{
    for (unsigned tries = 0; tries < CLAIM_TRIES; tries++) {
        struct span_link first = find(table, key);
        if (!first.tag)
            break;
        const struct span_entry *entry = entry_of(table, first.slot);
        struct span_link rest = {LOAD(entry->next.tag), LOAD(entry->next.slot)};
        __builtin_memcpy(start, &entry->start, sizeof *start);
        start->size = (uint16_t)min_u64(start->size, room);
        size_t length = min_u64(start->size, PIECE_BYTES);
        __builtin_memcpy(fields, entry->piece, length);
        if (release(table, first))
            return release_chain(table, rest, fields + length, start->size - length) ? 0 : -ENOSPC;
    }
    return -ENOENT;
}

uint64_t span_table_count_open(const struct span_table *table)
{
    uint64_t count = 0;
    for (uint32_t slot = 0; slot < table->buckets * WAYS; slot++)
        count += (LOAD(table->tags[slot]) & TAG_IS_FIRST) != 0;
    return count;
}

uint64_t span_table_forget(const struct span_table *table, uint32_t pid)
{
    uint64_t count = 0;
    for (uint32_t slot = 0; slot < table->buckets * WAYS; slot++) {
        struct span_link link = {LOAD_ACQUIRE(table->tags[slot]), slot};
        count += (link.tag & TAG_IS_FIRST) && LOAD(entry_of(table, slot)->start.pid) == pid &&
                 discard(table, link);
    }
    return count;
}

bool span_table_find_layout(const struct span_table *table, uint16_t start, uint16_t end,
                            struct span_layout *layout)
{
    const struct span_layout *layouts = table->head->layouts;
    size_t count = min_u64(LOAD(table->head->layouts_claimed), SPAN_LAYOUT_LIMIT);
    for (size_t i = 0; i < count; i++) {
        /* This pairs with the release in span_table_add_layout(). */
        if (LOAD_ACQUIRE(layouts[i].events) == ((uint32_t)start << 16 | end)) {
            __builtin_memcpy(layout, &layouts[i], sizeof *layout);
            return true;
        }
    }
    return false;
}

bool span_table_add_layout(const struct span_table *table, const struct span_layout *layout)
{
    if (span_table_find_layout(table, (uint16_t)(layout->events >> 16), (uint16_t)layout->events,
                               &(struct span_layout){0}))
        return true;
    /* Two processes may add the same layout at once, which only wastes a place. */
    uint32_t index = FETCH_ADD(table->head->layouts_claimed, 1);
    if (index >= SPAN_LAYOUT_LIMIT)
        return false;
    struct span_layout *added = &table->head->layouts[index];
    *added = (struct span_layout){0, layout->id, layout->fixed_bytes, layout->start};
    STORE_RELEASE(added->events, layout->events);
    return true;
}
