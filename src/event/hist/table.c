#include "event/hist/table.h"

#include "event/hist/sealed.h"

#include <errno.h>

/* Writers that are stopped or killed while they add a key each hold one. */
#define SPARE_ENTRIES 64
#define SLOTS_PER_KEY 4
#define LINE_WORDS 16 /* two cache lines, which a CPU may fetch together */
#define MOST_ROWS 256
/* CPUs share rows where that keeps all rows within this. */
#define ROWS_MOST_BYTES (64 * MB)

_Static_assert(HIST_MOST_SIZE + SPARE_ENTRIES < 1 << SLOT_INDEX_BITS, "a slot has room for any index");

static uint32_t room_of_cells(uint64_t wide_cells, size_t first, size_t count)
{
    uint32_t words = 0;
    for (size_t cell = first; cell < first + count; cell++)
        words += hist_room_of_cell(wide_cells, cell);
    return words;
}

static struct hist_room add_room(uint32_t *end, uint32_t words, uint32_t overhead)
{
    struct hist_room room = {*end, words};
    *end += overhead;
    return room;
}

/* Returns the size of a bank. */
static uint64_t lay_out(struct hist_layout *layout, const struct hist_definition *definition,
                        uint64_t wide_cells, uint32_t rows)
{
    __builtin_memset(layout, 0, sizeof *layout);
    struct hist_table *table = &layout->table;
    layout->wide_cells = wide_cells;
    table->size = definition->size;
    table->capacity = definition->size + SPARE_ENTRIES;
    table->slot_shift = 64 - (uint32_t)__builtin_ctz(definition->size * SLOTS_PER_KEY);
    table->row_mask = rows - 1;
    table->key_count = definition->key_count;
    table->sum_count = 1 + definition->value_count;
    table->entry_words = table->key_words = room_of_cells(wide_cells, FIRST_KEY_CELL, definition->key_count);
    if (hist_uses_modifier(definition, MODIFIER_EXECNAME))
        layout->name_at = add_room(&table->entry_words, 0, NAME_CELL_WORDS).at;
    for (size_t i = 0; i < definition->variable_count; i++) {
        uint32_t words = room_of_cells(wide_cells, FIRST_VARIABLE_CELL + i, 1);
        layout->variables[i] = add_room(&table->entry_words, words, sealed_words(words));
    }
    uint32_t head_words = LINE_WORDS;
    for (size_t i = 0; i < definition->action_count; i++) {
        const struct hist_action *action = &definition->actions[i];
        uint32_t saved = action->deed == DEED_SAVE
                             ? room_of_cells(wide_cells, FIRST_SAVED_CELL, action->parameter_count)
                             : 0;
        uint32_t cause = table->key_words + NAME_CELL_WORDS;
        if (action->handler != HANDLER_ONMATCH)
            layout->tracks[i] = add_room(&table->entry_words, saved, track_words(saved));
        if (action->deed == DEED_SNAPSHOT)
            layout->snapshots[i] = add_room(&head_words, cause, track_words(cause));
    }
    table->slots_at = round_up(head_words, LINE_WORDS);
    table->entries_at = table->slots_at + (hist_last_slot(table) + 1) * sizeof(uint32_t) / sizeof(uint64_t);
    table->rows_at = round_up(table->entries_at + (uint64_t)table->capacity * table->entry_words, LINE_WORDS);
    table->row_words = round_up(1 + (uint64_t)table->capacity * table->sum_count, LINE_WORDS);
    return round_up((table->rows_at + rows * table->row_words) * sizeof(uint64_t), LARGEST_PAGE_BYTES);
}

void hist_plan_place(struct hist_place *place, const struct hist_definition *definition, uint64_t wide_cells,
                     uint32_t cpus)
{
    struct hist_layout layout;
    lay_out(&layout, definition, wide_cells, 1);
    uint32_t rows = 1;
    while (rows < cpus && rows < MOST_ROWS &&
           2 * rows * layout.table.row_words * sizeof(uint64_t) <= ROWS_MOST_BYTES)
        rows *= 2;
    place->wide_cells = wide_cells;
    place->rows = (uint16_t)rows;
    place->bank_bytes = lay_out(&layout, definition, wide_cells, rows);
}

int hist_layout_init(struct hist_layout *layout, const struct hist_definition *definition,
                     const struct hist_place *place, void *extent)
{
    if (!extent || !place->rows || (place->rows & (place->rows - 1)) ||
        lay_out(layout, definition, place->wide_cells, place->rows) != place->bank_bytes)
        return -EINVAL;
    layout->table.extent = extent;
    layout->table.bank_bytes = place->bank_bytes;
    return 0;
}

/* An int and an unsigned with the same value are the same key. */
static bool holds_key(const uint64_t *entry, const struct hist_key *key, bool minds_image)
{
    uint64_t mask =
        (union hist_head){.kind = UINT8_MAX, .length = UINT16_MAX, .image = minds_image ? UINT32_MAX : 0}
            .word;
    for (size_t at = 0; at < key->word_count;) {
        size_t end = at + hist_cell_words((union hist_head){key->words[at]});
        if ((LOAD(entry[at]) ^ key->words[at]) & mask)
            return false;
        while (++at < end)
            if (LOAD(entry[at]) != key->words[at])
                return false;
    }
    return true;
}

static uint32_t tag_of(const struct hist_key *key)
{
    return (uint32_t)key->hash >> SLOT_INDEX_BITS << SLOT_INDEX_BITS;
}

/* Goes on from the slot `*at` to the key's entry. Without one, `*at` is left at the first empty slot. */
static uint32_t probe(const struct hist_table *table, uint64_t *bank, const struct hist_key *key,
                      bool minds_image, uint64_t *at)
{
    for (uint64_t last = hist_last_slot(table), left = last; left; left--, *at = (*at + 1) & last) {
        /* Pairs with the compare-exchange in hist_find_or_add(). */
        uint32_t slot = LOAD_ACQUIRE(hist_slots(table, bank)[*at]);
        uint32_t index = hist_index_in_slot(slot);
        if (!slot)
            break;
        if (slot - tag_of(key) == index + 1 && index < table->capacity &&
            holds_key(hist_entry(table, bank, index), key, minds_image))
            return index;
    }
    return NO_ENTRY;
}

uint32_t hist_find(const struct hist_table *table, uint64_t *bank, const struct hist_key *key)
{
    uint64_t at = key->hash >> table->slot_shift;
    bool may_fit = key->cell_count == table->key_count && key->word_count <= table->key_words;
    return may_fit ? probe(table, bank, key, false, &at) : NO_ENTRY;
}

static uint64_t changed_list(uint64_t list, uint32_t first)
{
    return ((list >> 32) + 1) << 32 | first;
}

/* A free entry's first word links it to the next. The list's count of changes exposes a stale link. */
static uint32_t take_entry(const struct hist_table *table, uint64_t *bank)
{
    struct hist_bank *head = (struct hist_bank *)bank;
    for (uint64_t list; (uint32_t)(list = LOAD_ACQUIRE(head->free)) - 1 < table->capacity;) {
        uint32_t index = (uint32_t)list - 1;
        uint32_t next = (uint32_t)LOAD(*hist_entry(table, bank, index));
        if (COMPARE_EXCHANGE(head->free, list, changed_list(list, next)))
            return index;
    }
    for (uint32_t used; (used = LOAD(head->used)) < table->capacity;)
        if (COMPARE_EXCHANGE(head->used, used, used + 1))
            return used;
    return NO_ENTRY;
}

static void give_entry_back(const struct hist_table *table, uint64_t *bank, uint32_t index)
{
    struct hist_bank *head = (struct hist_bank *)bank;
    uint64_t list;
    do
        STORE(*hist_entry(table, bank, index), (uint32_t)(list = LOAD(head->free)));
    while (!COMPARE_EXCHANGE(head->free, list, changed_list(list, index + 1)));
}

uint32_t hist_find_or_add(const struct hist_table *table, uint64_t *bank, const struct hist_key *key,
                          uint32_t name_at, struct hist_value name)
{
    struct hist_bank *head = (struct hist_bank *)bank;
    uint64_t at = key->hash >> table->slot_shift;
    uint32_t found = probe(table, bank, key, true, &at);
    if (LIKELY(found != NO_ENTRY))
        return found;
    /* The key that has filled the table may be this very one, so it is looked for again. */
    uint32_t own = hist_is_full(table, bank) ? NO_ENTRY : take_entry(table, bank);
    if (own == NO_ENTRY)
        return probe(table, bank, key, true, &at);
    uint64_t *entry = hist_entry(table, bank, own);
    for (size_t i = 0; i < key->word_count; i++)
        STORE(entry[i], key->words[i]);
    for (size_t i = 0; name_at && i < hist_cell_words(name.head); i++)
        STORE(entry[name_at + i], hist_cell_word(name, i));
    for (uint32_t tries = 0; found == NO_ENTRY && tries < table->capacity; tries++) {
        if (COMPARE_EXCHANGE(hist_slots(table, bank)[at], 0, tag_of(key) | (own + 1))) {
            __atomic_fetch_add(&head->keys, 1, __ATOMIC_RELEASE);
            return own;
        }
        found = probe(table, bank, key, true, &at);
    }
    give_entry_back(table, bank, own);
    return found;
}

uint64_t hist_count_hits(const struct hist_table *table)
{
    uint64_t *bank = hist_bank_of(table);
    uint32_t used = (uint32_t)min_u64(LOAD(((struct hist_bank *)bank)->used), table->capacity);
    uint64_t hits = 0;
    for (uint32_t cpu = 0; cpu <= table->row_mask; cpu++) {
        uint64_t *row = hist_row(table, bank, cpu);
        hits += LOAD(*row);
        for (uint32_t index = 0; index < used; index++)
            hits += LOAD(*hist_sums(table, row, index));
    }
    return hits;
}
