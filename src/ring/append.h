/*
 * The append to a ring, for every writer but the hooks' assembly code. It has four steps:
 *
 *   1. append_begin() reads the commit word.
 *   2. append_reserve() finds the record's place, which is in the next sub-buffer if this one is too full.
 *   3. The writer encodes its records in a private staging area, and passes their end to append_prepare().
 *   4. The staged words are copied to the ring, and one store to the commit word publishes them.
 *
 * Only the last step changes the ring, so a writer can abandon an append before it and start again. On a
 * CPU's ring that step is arch_rseq_append(), which fails if the commit word has changed since step 1. On a
 * pool ring it is append_commit_locked(), and the writer holds the ring's lock through all four steps.
 *
 * The steps are inlined, so that a hook's slow path needs one stack frame for them. Writers outside the
 * traced programs call ring_append(), which takes all four.
 */
#pragma once

#include "arch/injection.h"
#include "arch/rseq.h"
#include "ring/encode.h"
#include "ring/ring.h"

/* The most that starts a run: a sync record, a WIDE_STACK record and a WIDE_WAITED record. */
#define RUN_START_BYTES (sizeof(struct sync_record) + 2 * (size_t)RECORD_WIDE_BYTES)
#define APPEND_STAGED_BYTES (sizeof(struct sub_buffer) + RUN_START_BYTES + RECORD_WIDE_BYTES)

/* An event's fields are not staged, but copied from where they are (`more` in struct append). */
struct append_staging {
    uint32_t words[WORDS_IN(APPEND_STAGED_BYTES)];
    uint64_t unused_seal; /* stands in for `final_commit` in an append that stays in its sub-buffer */
};

ALWAYS_INLINE struct append append_begin(const struct ring *ring, struct append_staging *staging)
{
    /* Pairs with the last writer's store to the commit word, so that its sub-buffer's header is visible. */
    uint64_t commit = LOAD_ACQUIRE(ring->cursor->commit);
    INJECT("append:begun");
    return (struct append){.commit = &ring->cursor->commit,
                           .old_commit = commit,
                           .new_commit = commit,
                           .seal = &staging->unused_seal,
                           .from = staging->words};
}

/* Works out the header of the sub-buffer after that of `commit`. Returns whether it may be used yet. */
static inline bool next_sub_buffer(const struct ring *ring, uint64_t commit, bool overwrite,
                                   struct sub_buffer *header)
{
    *header = (struct sub_buffer){.number = 1};
    if (ring_holds(ring, commit)) {
        const struct sub_buffer *full = ring_current(ring, commit);
        header->number = LOAD(full->number) + 1;
        header->records_before = LOAD(full->records_before) + commit_records(commit);
    }
    uint64_t index = (header->number - 1) % ring->sub_count;
    if (index && !ring_has_memory_for(ring, header->number))
        header->number += ring->sub_count - index;
    /* Pairs with publish_progress()'s store to `consumed`, which follows its copy of the sub-buffer. */
    return overwrite || excess_over(header->number, ring->sub_count) <= LOAD_ACQUIRE(ring->cursor->consumed);
}

/*
 * Finds room for `record_bytes`, and for the start of a run before them if `*starts_run` is true. A move to
 * the next sub-buffer sets `*starts_run`. Returns the place in `staging` for the writer's records, or NULL if
 * the ring is full and must not be overwritten.
 */
ALWAYS_INLINE uint32_t *append_reserve(struct append *append, const struct ring *ring, size_t record_bytes,
                                       bool overwrite, struct append_staging *staging, bool *starts_run)
{
    uint64_t commit = append->old_commit;
    bool has_records = ring_holds(ring, commit);
    size_t needed = record_bytes + (*starts_run ? RUN_START_BYTES : 0);
    if (LIKELY(has_records && ring_filled(ring, commit) + needed < ring->sub_bytes))
        return staging->words;

    struct sub_buffer header;
    if (!next_sub_buffer(ring, commit, overwrite, &header))
        return NULL;
    INJECT("append:sub_buffer_chosen");
    if (has_records)
        append->seal = &ring_current(ring, commit)->final_commit;
    append->new_commit = ring_opening(ring, header.number);
    *starts_run = true;
    /* On the first lap, a read fault maps many pages at once, where each write would map one. */
    const volatile uint8_t *bytes = (const uint8_t *)ring_current(ring, append->new_commit);
    (void)bytes[0];
    (void)bytes[ring->sub_bytes - 1];
    return encode_bytes(staging->words, &header, sizeof header);
}

/* `end` is that of the staged words. `more` and `more_words` must have been set, if there are any. */
ALWAYS_INLINE void append_prepare(struct append *append, const struct ring *ring, const uint32_t *end,
                                  bool is_counted)
{
    append->to = (uint32_t *)(ring->buffer + commit_offset(append->new_commit));
    append->words = (size_t)(end - append->from);
    uint32_t bytes = (uint32_t)((append->words + append->more_words) * sizeof *end);
    append->new_commit = commit_advance(append->new_commit, bytes, is_counted);
    INJECT("append:prepared");
}

/*
 * Makes the same stores as arch_rseq_append(), for a writer that holds the pool ring's lock. They are ordered
 * so that a reused sub-buffer gets its new number before any of its records is overwritten, which pairs with
 * the fence in copy_piece(). The last pairs with every load of the commit word.
 */
ALWAYS_INLINE void append_commit_locked(const struct append *append)
{
    STORE(*append->seal, append->old_commit);
    INJECT("pool:sealed");
    for (size_t i = 0; i < append->words; i++) {
        STORE_RELEASE(append->to[i], append->from[i]);
        INJECT("pool:word_copied");
    }
    for (size_t i = 0; i < append->more_words; i++) {
        STORE_RELEASE(append->to[append->words + i], append->more[i]);
        INJECT("pool:field_copied");
    }
    INJECT("pool:before_commit");
    STORE_RELEASE(*append->commit, append->new_commit);
}

/* The run that a writer of ring_append() last wrote to. A zeroed one stands for none. */
struct open_run {
    struct sync_payload sync;
    uint64_t commit; /* the word that the writer last stored */
};

/*
 * Encoded records, of which one at most is counted. They must fit an empty sub-buffer of the smallest size.
 */
struct encoded_records {
    const uint32_t *start;
    const uint32_t *end;
    bool is_counted;
};

/*
 * Appends to a pool ring whose lock the caller holds. The records join `run` if they can, and otherwise start
 * a new one with `sync`. Returns 0, or -ENOBUFS if the ring is full and `overwrite` is false.
 */
int ring_append(const struct ring *ring, struct open_run *run, const struct sync_payload *sync,
                struct encoded_records records, bool overwrite);
