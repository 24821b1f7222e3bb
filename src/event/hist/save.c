#include "event/hist/save.h"

#include "event/builtin_events.h"
#include "event/event_rules.h"
#include "event/field_symbols.h"
#include "event/hist/kernel_symbols.h"
#include "event/hist/saved.h"
#include "event/hist/sealed.h"
#include "event/hist/survey.h"
#include "event/hist/system_call_names.h"

#include <string.h>

struct table_saver {
    struct hist_survey survey;
    ARRAY(struct event_format) formats; /* each owns its bytes */
    size_t room;                        /* what is left of SAVED_HISTS_MAX_BYTES */
    struct kernel_symbols kernel;

    /* Of the table that is being saved. */
    unsigned slot;
    struct hist_definition definition;
    struct hist_layout layout;
    uint64_t *bank;
    struct hist_traits origins[HIST_CELLS];
    struct saved_hist head;
    ARRAY(uint64_t) words;
    uint64_t copy[NARROW_CELL_WORDS + HIST_MAX_SAVED * WIDE_CELL_WORDS];
};

char *hist_copy_synthetic_events(const struct live_instance *instance)
{
    if (instance->index == TOP_INSTANCE)
        return string_copy(instance->settings.synthetic_events);
    AUTO_FREE struct settings *top = allocate_zeroed(1, sizeof *top);
    trail_read_settings(&instance->live->trail, TOP_INSTANCE, top);
    return string_copy(top->synthetic_events);
}

static void add_cell(struct table_saver *saver, struct hist_value value)
{
    for (size_t i = 0; i < hist_cell_words(value.head); i++)
        ARRAY_PUSH(saver->words, hist_cell_word(value, i));
}

static void add_named_cell(struct table_saver *saver, struct hist_value value, struct span name)
{
    bool has_name = value.head.kind == HIST_INTEGER && name.length;
    value.head.flags = (value.head.flags & HIST_IS_SIGNED) | (has_name ? HIST_HAS_NAME : 0);
    add_cell(saver, value);
    if (has_name)
        add_cell(saver, hist_text_value(name));
}

static struct span enumerator_of(const struct table_saver *saver, size_t cell, struct hist_value value)
{
    struct hist_traits origin = saver->origins[cell];
    return origin.field ? field_symbol_name(origin.format, origin.field, value.number) : span_of("");
}

static void add_keys(struct table_saver *saver, struct hist_cells *keys, struct hist_value thread_name)
{
    for (size_t i = 0; i < saver->definition.key_count; i++) {
        struct hist_value key = hist_cells_take(keys);
        uint8_t modifier = saver->definition.terms[saver->definition.keys[i]].modifier;
        struct span name = modifier ? span_of("") : enumerator_of(saver, FIRST_KEY_CELL + i, key);
        bool is_code =
            (modifier == MODIFIER_SYM || modifier == MODIFIER_SYM_OFFSET) && key.head.kind == HIST_INTEGER;
        /* A collector's event is of no process's image. */
        AUTO_FREE char *symbol =
            is_code && !key.head.image
                ? kernel_symbols_name(&saver->kernel, key.number, modifier == MODIFIER_SYM_OFFSET)
                : NULL;
        if (symbol)
            name = span_of(symbol);
        else if (modifier == MODIFIER_EXECNAME && thread_name.head.kind == HIST_TEXT)
            name = (struct span){thread_name.bytes, thread_name.head.length};
        else if (modifier == MODIFIER_SYSCALL && key.number < system_call_name_count &&
                 system_call_names[key.number])
            name = span_of(system_call_names[key.number]);
        add_named_cell(saver, key, name);
    }
}

static struct hist_cells copy_words(uint64_t *to, const uint64_t *shared, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] = LOAD(shared[i]);
    return (struct hist_cells){to, to + count, false};
}

/* Reads a track's value, and its saved cells. A writer may be between the two, so it tries a few times. */
static struct hist_cells read_track(struct table_saver *saver, const uint64_t *track, uint32_t room,
                                    struct hist_value *value)
{
    struct hist_cells saved = {saver->copy, saver->copy, false};
    for (int attempt = 0; attempt < 8 && saved.at == saved.end; attempt++) {
        *value = track_value(track);
        if (!room || !value->head.kind)
            break;
        saved = track_read_saved(track, room, *value, saver->copy);
    }
    return saved;
}

static void add_tracks(struct table_saver *saver, const uint64_t *entry)
{
    for (size_t i = 0; i < saver->definition.action_count; i++) {
        const struct hist_action *action = &saver->definition.actions[i];
        if (action->handler == HANDLER_ONMATCH || action->deed == DEED_SNAPSHOT)
            continue;
        struct hist_room room = saver->layout.tracks[i];
        struct hist_value tracked;
        struct hist_cells saved = read_track(saver, entry + room.at, room.words, &tracked);
        add_cell(saver, tracked);
        for (size_t field = 0; action->deed == DEED_SAVE && field < action->parameter_count; field++) {
            struct hist_value value = hist_cells_take(&saved);
            add_named_cell(saver, value, enumerator_of(saver, FIRST_SAVED_CELL + field, value));
        }
    }
}

static uint64_t sum_of(const struct table_saver *saver, uint32_t index, size_t sum)
{
    const struct hist_table *table = &saver->layout.table;
    uint64_t total = 0;
    for (uint32_t cpu = 0; cpu <= table->row_mask; cpu++)
        total += LOAD(hist_sums(table, hist_row(table, saver->bank, cpu), index)[sum]);
    return total;
}

static void add_row(struct table_saver *saver, uint32_t index)
{
    const struct hist_table *table = &saver->layout.table;
    uint64_t hits = sum_of(saver, index, 0);
    if (!hits)
        return;
    /* Writers that race for the last place may all get one. The table still shows no more than its size. */
    if (saver->head.row_count == table->size || saver->words.count * sizeof(uint64_t) > saver->room) {
        saver->head.dropped += hits;
        return;
    }
    /* The hit was counted after the key had been published, so this fence makes the key whole. */
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    const uint64_t *entry = hist_entry(table, saver->bank, index);
    uint64_t name_words[NAME_CELL_WORDS];
    struct hist_cells name =
        copy_words(name_words, entry + saver->layout.name_at, saver->layout.name_at ? NAME_CELL_WORDS : 0);
    struct hist_cells keys = copy_words(saver->copy, entry, table->key_words);
    add_keys(saver, &keys, hist_cells_take(&name));
    add_cell(saver, hist_integer(hits, false));
    for (size_t i = 0; i < saver->definition.value_count; i++)
        add_cell(saver, hist_integer(sum_of(saver, index, 1 + i),
                                     LOAD(((struct hist_bank *)saver->bank)->signed_values) >> i & 1));
    add_tracks(saver, entry);
    saver->head.row_count++;
}

static void add_snapshot(struct table_saver *saver, struct hist_room room)
{
    struct hist_value tracked;
    struct hist_cells keys = read_track(saver, saver->bank + room.at, room.words, &tracked);
    struct hist_cells name = keys;
    for (size_t i = 0; i < saver->definition.key_count; i++)
        hist_cells_take(&name);
    add_cell(saver, tracked);
    add_keys(saver, &keys, hist_cells_take(&name));
}

static void add_texts(struct table_saver *saver, const struct settings *settings)
{
    struct span texts[] = {span_of(settings->trigger_texts[saver->slot].subject),
                           settings_hist_text(settings, saver->slot),
                           span_of(settings->trigger_texts[saver->slot].filter)};
    saver->head.subject_bytes = (uint16_t)texts[0].length;
    saver->head.trigger_bytes = (uint16_t)texts[1].length;
    saver->head.filter_bytes = (uint16_t)texts[2].length;
    size_t size = sizeof saver->head + texts[0].length + texts[1].length + texts[2].length;
    saver->words.count = round_up(size, sizeof(uint64_t)) / sizeof(uint64_t);
    ARRAY_RESERVE(saver->words, saver->words.count);
    saver->words.items[saver->words.count - 1] = 0;
    char *at = (char *)saver->words.items + sizeof saver->head;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        at = mempcpy(at, texts[i].start, texts[i].length);
}

/* Only the events that the collector takes from the kernel can be lost on their way to a trigger. */
static uint64_t lost_before(const struct table_saver *saver, const struct live_instance *instance)
{
    struct span subject = span_of(instance->settings.trigger_texts[saver->slot].subject);
    bool is_collected = is_for_kernel(subject);
    for (enum builtin_event event = BUILTIN_SWITCH; event <= BUILTIN_PAGE_FAULT; event++) {
        struct event_format name = builtin_name(event);
        is_collected |= pattern_selects(subject, &name);
    }
    return is_collected ? LOAD(instance->head->collector.lost) : 0;
}

static bool save_table(struct table_saver *saver, const struct live_instance *instance)
{
    AUTO_HIST_MAPPINGS struct hist_mappings mappings = {.instance = instance};
    const struct settings *settings = &instance->settings;
    const struct hist_table *table = &saver->layout.table;
    if (hist_definition_of(settings, saver->slot, &saver->definition) < 0 ||
        hist_layout_init(&saver->layout, &saver->definition, &settings->hists[saver->slot],
                         live_hist_map(&mappings, saver->slot)) < 0)
        return false;
    saver->bank = hist_bank_of(table);
    for (size_t cell = 0; cell < HIST_CELLS; cell++)
        saver->origins[cell] = hist_survey_origin(&saver->survey, saver->slot, cell);
    saver->head = (struct saved_hist){
        .lost = lost_before(saver, instance),
        .flags = instance_has_switched_on(instance->head, slot_bit(saver->slot)) ? 0 : SAVED_HIST_IS_PAUSED};
    add_texts(saver, settings);
    uint32_t used = (uint32_t)min_u64(LOAD(((struct hist_bank *)saver->bank)->used), table->capacity);
    for (uint32_t index = 0; index < used; index++)
        add_row(saver, index);
    for (uint32_t cpu = 0; cpu <= table->row_mask; cpu++)
        saver->head.dropped += LOAD(*hist_row(table, saver->bank, cpu));
    for (size_t i = 0; i < saver->definition.action_count; i++)
        if (saver->definition.actions[i].deed == DEED_SNAPSHOT)
            add_snapshot(saver, saver->layout.snapshots[i]);
    memcpy(saver->words.items, &saver->head, sizeof saver->head);
    return true;
}

static void copy_formats(struct table_saver *saver, struct trail *trail)
{
    struct cursor entries = trail_catalog(trail);
    uint32_t type;
    for (struct cursor payload; catalog_next(&entries, &type, &payload);) {
        size_t size = cursor_left(&payload);
        if (type != CATALOG_EVENT || size > EVENT_FORMAT_MAX_BYTES)
            continue;
        void *copy = memcpy(allocate_zeroed(size + 1, 1), payload.at, size);
        struct event_format format;
        if (event_format_open(&format, cursor_over(copy, size)) == 0)
            ARRAY_PUSH(saver->formats, format);
        else
            free(copy);
    }
    for (size_t i = 0; i < saver->formats.count; i++)
        ARRAY_PUSH(saver->survey.formats, &saver->formats.items[i]);
}

void hist_save_tables(const struct live_instance *instance, uint64_t slots, saved_hist_visitor *visit,
                      void *context)
{
    slots &= settings_triggers_for(&instance->settings, TRIGGER_HIST);
    if (!slots)
        return;
    AUTO_FREE struct table_saver *saver = allocate_zeroed(1, sizeof *saver);
    AUTO_FREE char *synthetic_events = hist_copy_synthetic_events(instance);
    saver->room = SAVED_HISTS_MAX_BYTES;
    saver->survey.settings = &instance->settings;
    saver->survey.synthetic_events = synthetic_events;
    copy_formats(saver, &instance->live->trail);
    hist_survey_run(&saver->survey);
    FOR_EACH_OLDEST_FIRST(slot, &instance->settings, slots)
    {
        saver->slot = slot;
        if (!save_table(saver, instance))
            continue;
        visit(context, saver->words.items, saver->words.count * sizeof(uint64_t));
        saver->room = excess_over(saver->room, saver->words.count * sizeof(uint64_t));
    }
    for (size_t i = 0; i < saver->formats.count; i++)
        free((void *)saver->formats.items[i].head);
    free(saver->formats.items);
    free(saver->words.items);
    kernel_symbols_deinit(&saver->kernel);
    hist_survey_deinit(&saver->survey);
}

uint64_t hist_count_all_hits(struct hist_mappings *mappings, uint64_t slots)
{
    const struct settings *settings = &mappings->instance->settings;
    struct hist_definition definition;
    struct hist_layout layout;
    uint64_t hits = 0;
    FOR_EACH_SLOT (slot, slots & settings_triggers_for(settings, TRIGGER_HIST))
        if (hist_definition_of(settings, slot, &definition) == 0 &&
            hist_layout_init(&layout, &definition, &settings->hists[slot], live_hist_map(mappings, slot)) ==
                0)
            hits += hist_count_hits(&layout.table);
    return hits;
}
