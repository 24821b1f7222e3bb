/*
 * The table in which a span's starts wait for their ends. All processes of the trail share it, and use it
 * without locks or system calls, also from signal handlers. An end frees its entry, so the table needs room
 * only for the spans that are open at one time. span_table.c explains the protocol.
 */
#pragma once

#include "base/span.h"
#include "ring/record.h"

#define SPAN_LIMIT 16
#define SPAN_TEXT_BYTES 1024
#define SPAN_DEFAULT_ENTRIES 65536
#define SPAN_LEAST_ENTRIES 16
#define SPAN_MOST_ENTRIES (1U << 24)
#define SPAN_LAYOUT_LIMIT 64
#define SPAN_MAX_DYNAMIC_FIELDS 32

/* Why a span was not timed. Saved in .trail files: only add to the list. */
enum span_miss {
    SPAN_NO_START,  /* an end found no start */
    SPAN_RESTARTED, /* a start was replaced by another with the same key */
    SPAN_DROPPED,   /* a start gave way in a full table */
    SPAN_NO_KEY,    /* the key of a start or an end could not be read, or else the clock */
    SPAN_UNENDED,   /* a start was still waiting when the recording ended */
    SPAN_MISS_KINDS,
};

/* Where a span's table lies. `offset` is 0 until the settings are stored. */
struct span_place {
    uint64_t offset;
    uint64_t entries; /* a power of two, or 0 for no span */
};

/* Where the fields of one of a span's two events go in the span's record. */
struct span_part {
    uint16_t at;
    uint16_t fixed_bytes; /* without the common ones */
    uint32_t dynamic_count;
    uint32_t text_mask;                        /* a bit for each dynamic field that is a string */
    uint16_t dynamic[SPAN_MAX_DYNAMIC_FIELDS]; /* their offsets in the event's own record */
};

/*
 * How to build the record for one pair of events. The first process that knows both formats notes it here,
 * since the one in which a span ends may never have seen the other program's event.
 */
struct span_layout {
    uint32_t events; /* the start's id << 16 | the end's. It is stored last, with a release */
    uint16_t id;     /* of the span's format */
    uint16_t fixed_bytes;
    struct span_part start;
};

struct span_table_head {
    uint32_t layouts_claimed;
    struct span_layout layouts[SPAN_LAYOUT_LIMIT];
    uint64_t misses[SPAN_MISS_KINDS]; /* far from the first layouts, which every end reads */
};

struct span_entry;

/* A table, as one process has mapped it. */
struct span_table {
    struct span_table_head *head;
    uint64_t *tags;
    struct span_entry *entries;
    uint32_t buckets;
};

/* What is kept of a start, besides its event's fields. */
struct span_start {
    uint64_t time;
    uint32_t tid;
    uint32_t pid;
    char name[THREAD_NAME_BYTES];
    uint16_t event;
    uint16_t size; /* of the fields */
};

/* 0 unless `place.entries` is valid. */
size_t span_table_bytes(struct span_place place);
struct span_table span_table_at(void *bytes, struct span_place place);

/* An entry that span_table_add() has filled, and that nobody can find yet. */
struct span_claim {
    uint64_t tag; /* 0 if there was no room */
    uint32_t slot;
    uint32_t dropped; /* how many starts have been lost for lack of room, which may include this one */
    bool has_replaced;
};

/*
 * Adds a start, in place of any that has the same `key`. The key is a hash that is mixed in all of its bits.
 * span_table_open() must follow. It takes the time anew, so that a span does not include this work.
 */
struct span_claim span_table_add(const struct span_table *table, uint64_t key, const struct span_start *start,
                                 const uint8_t *fields);
void span_table_open(const struct span_table *table, struct span_claim claim, uint64_t time);

/*
 * Removes the start with this key, and copies up to `room` bytes of its fields. Returns -ENOENT if there is
 * none, or -ENOSPC if a part of it has given way to newer ones.
 */
int span_table_take(const struct span_table *table, uint64_t key, struct span_start *start, uint8_t *fields,
                    size_t room);

uint64_t span_table_count_open(const struct span_table *table);
/* Removes the starts of one process. Returns how many they were. */
uint64_t span_table_forget(const struct span_table *table, uint32_t pid);

/* Returns whether the table has a layout for the pair. The copy is not checked. */
bool span_table_find_layout(const struct span_table *table, uint16_t start, uint16_t end,
                            struct span_layout *layout);
/* Returns false if there is no room. */
bool span_table_add_layout(const struct span_table *table, const struct span_layout *layout);
