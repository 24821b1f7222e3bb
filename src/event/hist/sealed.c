#include "event/hist/sealed.h"

#include "event/hist/table.h"

/* A seal has the count of its words in its low bits. */
#define SEAL_COUNT_MASK UINT64_C(0x3ff)
/* A writer that is running finishes within a read or two. */
#define READ_ATTEMPTS 4

_Static_assert(NARROW_CELL_WORDS + HIST_MAX_SAVED * WIDE_CELL_WORDS <= SEAL_COUNT_MASK, "any count fits");

enum track_word {
    TRACK_VALUE,
    TRACK_HEAD,
    TRACK_WRITES,
};

static uint64_t seal_of(uint64_t hash, size_t count)
{
    return (hash & ~SEAL_COUNT_MASK) | count;
}

void sealed_write(uint64_t *sealed, const struct hist_value *values, size_t count)
{
    uint64_t hash = 0;
    size_t words = 0;
    for (const struct hist_value *value = values; value < values + count; value++) {
        for (size_t i = 0; i < hist_cell_words(value->head); i++) {
            uint64_t word = hist_cell_word(*value, i);
            hash = hist_hash_word(hash, word);
            STORE(sealed[++words], word);
        }
    }
    /* Pairs with the load in copy_sealed(). */
    STORE_RELEASE(*sealed, seal_of(hash, words));
}

static enum sealed_state copy_sealed(const uint64_t *sealed, uint32_t room, uint64_t *seal,
                                     struct hist_cells *cells, uint64_t *copy)
{
    *seal = LOAD_ACQUIRE(*sealed);
    size_t words = min_u64(*seal & SEAL_COUNT_MASK, room);
    uint64_t hash = 0;
    for (size_t i = 0; i < words; i++)
        hash = hist_hash_word(hash, copy[i] = LOAD(sealed[1 + i]));
    *cells = (struct hist_cells){copy, copy + words, false};
    if (!*seal)
        return SEALED_UNSET;
    return seal_of(hash, words) == *seal ? SEALED_WHOLE : SEALED_TORN;
}

enum sealed_state variable_read(const uint64_t *variable, uint32_t room, uint64_t *copy, uint64_t *seal,
                                struct hist_value *value)
{
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        struct hist_cells cells;
        enum sealed_state state = copy_sealed(variable, room, seal, &cells, copy);
        *value = hist_cells_take(&cells);
        /* A number is one word, so it is either the old one or the new one. */
        if (state != SEALED_TORN || (!cells.failed && !hist_has_bytes(value->head)))
            return state == SEALED_UNSET ? SEALED_UNSET : SEALED_WHOLE;
    }
    return SEALED_TORN;
}

bool variable_consume(uint64_t *variable, uint64_t seal)
{
    return __atomic_compare_exchange_n(variable, &seal, 0, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE) || seal;
}

bool track_update(uint64_t *track, struct hist_value value, bool on_any_change)
{
    uint64_t sign = value.head.flags & HIST_IS_SIGNED ? UINT64_C(1) << 63 : 0;
    for (;;) {
        uint64_t old = LOAD(track[TRACK_VALUE]);
        if (on_any_change ? value.number == old : (value.number ^ sign) <= (old ^ sign))
            return false;
        STORE(track[TRACK_HEAD], value.head.word);
        if (COMPARE_EXCHANGE(track[TRACK_VALUE], old, value.number))
            return true;
    }
}

static size_t copy_at(uint32_t room, uint64_t write)
{
    return TRACK_HEAD_WORDS + write % TRACK_COPIES * sealed_words(NARROW_CELL_WORDS + room);
}

void track_save(uint64_t *track, uint32_t room, const struct hist_value *values, size_t count)
{
    uint64_t write = FETCH_ADD(track[TRACK_WRITES], 1);
    /* A writer that has been overtaken must not spoil a later one's copy. */
    if (LOAD(track[TRACK_VALUE]) == values->number)
        sealed_write(track + copy_at(room, write), values, count);
}

struct hist_value track_value(const uint64_t *track)
{
    /* Pairs with the compare-exchange in track_update(). */
    uint64_t number = LOAD_ACQUIRE(track[TRACK_VALUE]);
    union hist_head head = {LOAD(track[TRACK_HEAD])};
    return head.word ? hist_integer(number, head.flags & HIST_IS_SIGNED) : (struct hist_value){0};
}

struct hist_cells track_read_saved(const uint64_t *track, uint32_t room, struct hist_value value,
                                   uint64_t *copy)
{
    uint64_t writes = LOAD(track[TRACK_WRITES]);
    for (uint64_t age = 1; age <= TRACK_COPIES; age++) {
        struct hist_cells cells;
        if (copy_sealed(track + copy_at(room, writes - age), NARROW_CELL_WORDS + room, &(uint64_t){0}, &cells,
                        copy) == SEALED_WHOLE &&
            hist_cells_take(&cells).number == value.number)
            return cells;
    }
    return (struct hist_cells){copy, copy, false};
}
