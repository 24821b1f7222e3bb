/*
 * The hash table of a hist trigger. It is an extent of the shared trail, which every process updates with no
 * lock and no system call. A writer that is stopped or killed at any point holds up nobody.
 *
 * The extent has two banks, and its first word says which is in use. A clear empties the other bank and
 * switches to it, so it never runs into an update. A bank is:
 *
 *     head | snapshots' tracks | slots | entries | a row of sums for each CPU
 *
 * - An *entry* has a key, and that key's variables and maxima. It keeps its key until the table is cleared.
 * - The *slots* are the hash table proper, with linear probing. A slot holds an entry's index.
 * - A *row* has one CPU's count of drops, and its share of each entry's hitcount and values. So threads that
 *   hit the same key write to different cache lines. A reader adds up the rows.
 *
 * To add a key, a writer takes an unused entry, copies the key into it, and only then puts its index in an
 * empty slot, with a compare-exchange. Nobody can meet a half-written key. If another writer has added the
 * same key meanwhile, the entry goes on a free list.
 *
 * Any process may scribble on a table. So all sizes are private, and each index from the table is checked.
 */
#pragma once

#include "event/hist/definition.h"
#include "event/hist/value.h"
#include "shm/trigger.h"

/* The places of a trigger's cells in the bits of `wide_cells`, and in other lists. */
#define FIRST_KEY_CELL 0
#define FIRST_VARIABLE_CELL (FIRST_KEY_CELL + HIST_MAX_KEYS)
#define FIRST_SAVED_CELL (FIRST_VARIABLE_CELL + HIST_MAX_VARIABLES)
#define HIST_CELLS (FIRST_SAVED_CELL + HIST_MAX_SAVED)

/* The cell of a thread's name, for .execname. */
#define NAME_CELL_WORDS 3

/* A process's view of a table. Sizes and offsets within a bank are in words. */
struct hist_table {
    uint8_t *extent;
    uint64_t bank_bytes;
    uint32_t size;     /* how many keys it is to hold */
    uint32_t capacity; /* how many entries it has, with spares for the writers that are adding a key */
    uint32_t slot_shift;
    uint32_t row_mask;
    uint32_t key_count;
    uint32_t key_words;
    uint32_t entry_words;
    uint32_t sum_count; /* the hitcount, and each value */
    uint64_t row_words;
    uint64_t slots_at;
    uint64_t entries_at;
    uint64_t rows_at;
};

/* Where a group of cells lies in an entry or a bank, and how many words it has. */
struct hist_room {
    uint32_t at;
    uint32_t words;
};

/* What a definition keeps in its table. sealed.h describes variables and tracks. */
struct hist_layout {
    struct hist_table table;
    uint64_t wide_cells;
    uint32_t name_at; /* in an entry; 0 unless a key has .execname */
    struct hist_room variables[HIST_MAX_VARIABLES];
    struct hist_room tracks[HIST_MAX_ACTIONS];    /* in an entry, for onmax and onchange */
    struct hist_room snapshots[HIST_MAX_ACTIONS]; /* in the bank, for snapshot() */
};

static inline size_t hist_room_of_cell(uint64_t wide_cells, size_t cell)
{
    return wide_cells >> cell & 1 ? WIDE_CELL_WORDS : NARROW_CELL_WORDS;
}

/* Fills in `wide_cells`, `rows` and `bank_bytes` of a new table. */
void hist_plan_place(struct hist_place *place, const struct hist_definition *definition, uint64_t wide_cells,
                     uint32_t cpus);
/* `extent` is the mapping of `place`. Returns -EINVAL if that is NULL, or too small for the definition. */
int hist_layout_init(struct hist_layout *layout, const struct hist_definition *definition,
                     const struct hist_place *place, void *extent);

struct hist_bank {
    uint32_t used;          /* entries that have ever been taken */
    uint32_t keys;          /* entries that are in a slot */
    uint64_t free;          /* a count of changes << 32 | 1 + the index of the first free entry, or 0 */
    uint32_t signed_values; /* a bit for each value that has been of a signed type */
};

ALWAYS_INLINE uint64_t *hist_bank_of(const struct hist_table *table)
{
    /* Pairs with the store in live_hist_clear(). */
    uint32_t clears = LOAD_ACQUIRE(*(const uint32_t *)table->extent);
    return (uint64_t *)(table->extent + hist_bank_offset(table->bank_bytes, clears));
}

ALWAYS_INLINE uint64_t *hist_entry(const struct hist_table *table, uint64_t *bank, uint32_t index)
{
    return bank + table->entries_at + (size_t)index * table->entry_words;
}

/* A row's first word counts its drops. */
ALWAYS_INLINE uint64_t *hist_row(const struct hist_table *table, uint64_t *bank, uint32_t cpu)
{
    return bank + table->rows_at + (cpu & table->row_mask) * table->row_words;
}

ALWAYS_INLINE uint64_t *hist_sums(const struct hist_table *table, uint64_t *row, uint32_t index)
{
    return row + 1 + (size_t)index * table->sum_count;
}

ALWAYS_INLINE bool hist_is_full(const struct hist_table *table, const uint64_t *bank)
{
    /* Pairs with the addition in hist_find_or_add(), so every key that is counted here can be found. */
    return LOAD_ACQUIRE(((const struct hist_bank *)bank)->keys) >= table->size;
}

#define SLOT_INDEX_BITS 18
#define NO_ENTRY UINT32_MAX

ALWAYS_INLINE uint32_t *hist_slots(const struct hist_table *table, uint64_t *bank)
{
    return (uint32_t *)(bank + table->slots_at);
}

ALWAYS_INLINE uint64_t hist_last_slot(const struct hist_table *table)
{
    return UINT64_MAX >> table->slot_shift;
}

/* A slot has 1 + an entry's index, under some bits of its key's hash. An empty one gives NO_ENTRY. */
ALWAYS_INLINE uint32_t hist_index_in_slot(uint32_t slot)
{
    return (slot & ((1U << SLOT_INDEX_BITS) - 1)) - 1;
}

ALWAYS_INLINE uint64_t hist_hash_word(uint64_t hash, uint64_t word)
{
    return ((hash << 29 | hash >> 35) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

/* The cells of a key, in private memory. */
struct hist_key {
    uint64_t *words;
    size_t word_count;
    size_t cell_count;
    uint64_t hash; /* of the cells' bytes, without their heads */
};

/* `key->words` must have room for the value's cell. */
ALWAYS_INLINE void hist_key_add(struct hist_key *key, struct hist_value value)
{
    key->words[key->word_count++] = value.head.word;
    for (size_t i = 1; i < hist_cell_words(value.head); i++)
        key->hash = hist_hash_word(key->hash, key->words[key->word_count++] = hist_cell_word(value, i));
    key->cell_count++;
}

/*
 * These return an entry's index, or NO_ENTRY. The second adds the key if it is new and there is room, with
 * `name` at `name_at` unless that is 0. Equal addresses of code in two images are two keys, except for the
 * first function, which serves other triggers.
 */
uint32_t hist_find(const struct hist_table *table, uint64_t *bank, const struct hist_key *key);
uint32_t hist_find_or_add(const struct hist_table *table, uint64_t *bank, const struct hist_key *key,
                          uint32_t name_at, struct hist_value name);

ALWAYS_INLINE bool hist_holds_integers(const uint64_t *entry, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++, entry += NARROW_CELL_WORDS)
        if (LOAD(entry[1]) != numbers[i] || (union hist_head){LOAD(entry[0])}.kind != HIST_INTEGER)
            return false;
    return true;
}

/* hist_find() for a key of integers alone. `count` is the table's `key_count`. */
ALWAYS_INLINE uint32_t hist_find_integers(const struct hist_table *table, uint64_t *bank,
                                          const uint64_t *numbers, size_t count)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++)
        hash = hist_hash_word(hash, numbers[i]);
    uint64_t at = hash >> table->slot_shift;
    for (uint64_t last = hist_last_slot(table), left = last; left; left--, at = (at + 1) & last) {
        /* Pairs with the compare-exchange in hist_find_or_add(). */
        uint32_t index = hist_index_in_slot(LOAD_ACQUIRE(hist_slots(table, bank)[at]));
        if (UNLIKELY(index >= table->capacity))
            break;
        if (LIKELY(hist_holds_integers(hist_entry(table, bank, index), numbers, count)))
            return index;
    }
    return NO_ENTRY;
}

/* The hits and the drops so far. It is for the tools, which watch it for a change. */
uint64_t hist_count_hits(const struct hist_table *table);
