/*
 * Takes each line of the input as a hist trigger, and runs those that are valid on a record, in tables that
 * the input then scribbles on. It also takes the input's bytes as the rows of a saved table.
 */
#include "../unit/sample_event.h"
#include "event/hist/normal_form.h"
#include "event/hist/print.h"
#include "event/hist/update.h"
#include "fuzz.h"

#define MOST_TRIGGERS 6
#define MOST_TABLE_BYTES (8 * MB)

static struct settings settings;
static struct instance_head head;
static void *extents[MOST_TRIGGERS];

static void *extent_of(void *context, unsigned slot)
{
    (void)context;
    return extents[slot];
}

static const char *name_address(struct hist_namer *namer, uint32_t image, uint64_t address,
                                enum hist_naming naming)
{
    (void)namer, (void)image;
    return naming == NAMING_INNERMOST_FRAME && address % 2 ? NULL : &"function"[address % 8];
}

static void print_saved(const void *bytes, size_t size)
{
    static struct hist_rows rows;
    static FILE *null;
    null = null ? null : fopen("/dev/null", "w");
    AUTO_FREE void *aligned = allocate_zeroed(size + 1, 1);
    if (!size || hist_rows_init(&rows, memcpy(aligned, bytes, size), size) < 0)
        return;
    hist_rows_sort(&rows, &(struct hist_namer){name_address});
    hist_print(&rows, &(struct hist_namer){name_address}, null);
    hist_rows_deinit(&rows);
}

/* Few inputs would have a sound head by chance, so this puts one before cells that are made from the input.
 */
static void print_as_rows(const char *trigger, const uint8_t *data, size_t size)
{
    struct saved_hist saved = {.row_count = size % 5, .trigger_bytes = (uint16_t)strlen(trigger)};
    size_t start = round_up(sizeof saved + saved.trigger_bytes, sizeof(uint64_t)) / sizeof(uint64_t);
    AUTO_FREE uint64_t *words = allocate_zeroed(start + 2 * size, sizeof *words);
    memcpy(mempcpy(words, &saved, sizeof saved), trigger, saved.trigger_bytes);
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = data[size - 1 - i];
        union hist_head cell = {.kind = byte < 0x80 ? HIST_INTEGER : byte % HIST_KIND_COUNT,
                                .flags = byte < 0x80 ? byte % 2 : byte >> 3 & 3,
                                .length = 8,
                                .image = byte % 3};
        words[start + 2 * i] = cell.word;
        words[start + 2 * i + 1] = (uint64_t)(int8_t)(data[i] * 4);
    }
    print_saved(words, (start + 2 * size) * sizeof *words);
}

/* The normal form must parse, and be its own normal form. The caller frees it. */
static char *checked_normal_form(const struct hist_definition *definition)
{
    static struct hist_definition again;
    char *normal = hist_normal_form(definition);
    struct hist_failure failure;
    if (hist_parse(&again, span_of(normal), &failure) < 0) {
        if (strncmp(failure.reason, "Too ", strlen("Too ")) != 0)
            abort();
        return normal;
    }
    AUTO_FREE char *second = hist_normal_form(&again);
    if (strcmp(normal, second) != 0)
        abort();
    return normal;
}

static bool add_trigger(unsigned slot, const char *normal, struct hist_compilation *compilation)
{
    if (hist_compile(compilation) < 0 || strlen(settings.hist_texts) + strlen(normal) + 3 > HIST_TEXTS_BYTES)
        return false;
    hist_plan_place(&settings.hists[slot], compilation->scope.definition, hist_wide_cells(compilation), 2);
    if (settings.hists[slot].bank_bytes > MOST_TABLE_BYTES)
        return false;
    /* One bank is enough, and ASan then sees any access past its end. */
    extents[slot] = allocate_zeroed(hist_bank_offset(settings.hists[slot].bank_bytes, 1), 1);
    sprintf(settings.hist_texts + strlen(settings.hist_texts), "%c%s\n", slot_mark(slot), normal);
    settings.triggers[slot] = (struct trigger){.id = slot + 1, .action = TRIGGER_HIST};
    settings.hists[slot].table = slot + 1;
    settings.event_triggers |= slot_bit(slot);
    stpcpy(settings.trigger_texts[slot].subject, "sched:sample");
    head.trigger_states[slot] = (uint64_t)(slot + 1) << 32;
    return true;
}

static size_t walk_stack(const struct firing *firing, uint64_t *addresses, size_t most)
{
    size_t count = firing->event_time % (most + 1);
    for (size_t i = 0; i < count; i++)
        addresses[i] = i + 1;
    return count;
}

static void hit(const struct hist_program *program, const struct event_format *format, const uint8_t *data,
                size_t size)
{
    static const struct buffer_set buffers = {.count = 2};
    static const struct firing_ops ops = {.walk_stack = walk_stack};
    struct sample sample = {0};
    memcpy(&sample, data, min_u64(size, sizeof sample));
    struct firing firing = {.ops = &ops,
                            .instance = {.head = &head, .settings = &settings, .buffers = &buffers},
                            .cause = {format,
                                      {(const uint8_t *)&sample, sizeof sample},
                                      {.tid = 1, .cpu = (uint32_t)size, .comm = "sixteen letters!"},
                                      .image = 1},
                            .event_time = size};
    if (!program->is_plain || !hist_update_plainly(program, firing.cause.record.bytes, 1, (uint32_t)size))
        hist_update(program, &firing);
}

static void scribble(const struct hist_table *table, const uint8_t *data, size_t size)
{
    uint64_t *bank = hist_bank_of(table);
    for (size_t at = 0; at + sizeof *bank <= min_u64(size, 64); at += sizeof *bank) {
        uint64_t word = integer_at(data + at, sizeof word, false);
        bank[word % 3] ^= word >> 8 & 0xff000000ff;
        hist_entry(table, bank, 0)[word % table->entry_words] = word >> (word & 63);
        hist_slots(table, bank)[word & hist_last_slot(table)] = (uint32_t)word >> (word >> 8 & 31);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct hist_definition definition;
    static struct hist_compilation compilation;
    static struct hist_program programs[MOST_TRIGGERS];
    print_saved(data, size);
    struct event_format format = sample_format("\"\"");
    settings.event_triggers = 0;
    settings.hist_texts[0] = '\0';
    settings.rate = TICKS_ARE_NS;
    head.switched_on = UINT64_MAX;
    compilation.format = &format;
    compilation.synthetic_events = "pair\tu64 first; char[] second\n";
    unsigned count = 0;
    for (struct span rest = {(const char *)data, size}; rest.length && count < MOST_TRIGGERS;) {
        struct span line = {rest.start, span_find(rest, '\n')};
        rest = span_after(rest, min_u64(line.length + 1, rest.length));
        struct hist_failure failure;
        if (hist_parse(&definition, line, &failure) < 0)
            continue;
        AUTO_FREE char *normal = checked_normal_form(&definition);
        print_as_rows(normal, data, min_u64(size, 256));
        compilation.scope = (struct hist_scope){&settings, &definition, UINT32_MAX};
        if (!add_trigger(count, normal, &compilation))
            continue;
        bool is_built = hist_build(&compilation, &settings, count, extent_of, NULL) == 0;
        programs[count++] = is_built ? compilation.program : (struct hist_program){0};
    }
    for (size_t turn = 0; turn < 8; turn++) {
        for (const struct hist_program *program = programs; program < programs + count; program++) {
            if (program->id && turn == 4)
                scribble(&program->layout.table, data + size / 2, size - size / 2);
            if (program->id)
                hit(program, &format, data + min_u64(turn % 3, size), size - min_u64(turn % 3, size));
        }
    }
    while (count)
        free(extents[--count]);
    return 0;
}
