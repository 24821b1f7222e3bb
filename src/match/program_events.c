#include "match/program_events.h"

#include "event/event_rules.h"
#include "event/event_sites.h"
#include "event/usdt/events.h"
#include "launch/program_files.h"
#include "match/dynamic_events.h"
#include "match/events.h"

#include <string.h>

static void add_usdt_events(struct symbols *symbols, const struct elf_file *file,
                            struct format_buffer *buffer)
{
    struct usdt_notes notes;
    usdt_notes_init(&notes, file);
    AUTO_FREE struct usdt_shape *shapes = allocate_zeroed(notes.count + 1, sizeof *shapes);
    usdt_find_shapes(&notes, shapes);
    struct event_format format;
    for (size_t i = 0; i < notes.count; i++)
        if (shapes[i].first_note == i && usdt_event_format(&notes.items[i], &shapes[i], buffer, &format) == 0)
            symbols_add_format(symbols, &format);
    usdt_notes_deinit(&notes);
}

void program_events_add(struct symbols *symbols, const struct elf_file *file)
{
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    add_usdt_events(symbols, file, buffer);
    struct site_table table = site_table_of_file(file);
    struct event_format format;
    for (size_t i = 0; i < table.count; i++)
        if (table.sites[i].type != FTRAIL_SITE_PRINTK &&
            site_describe(&table, &table.sites[i], buffer, &format) == 0)
            symbols_add_format(symbols, &format);
}

bool program_takes_snapshots(const char *program)
{
    struct elf_file file;
    bool takes = elf_open(&file, program) == 0 && elf_imports(&file, "ftrail_snapshot");
    elf_close(&file);
    return takes;
}

static void add_file(void *symbols, const char *path)
{
    struct elf_file file;
    if (elf_open(&file, path) == 0)
        program_events_add(symbols, &file);
    elf_close(&file);
}

void program_events_add_all(struct symbols *symbols, const char *name)
{
    program_visit_files(name, add_file, symbols);
}

int program_events_check_filters(const char *program, const struct settings *settings, enum listener listener,
                                 struct error *error)
{
    const char *filters = settings->events[listener].filters;
    uint64_t conditions = 0;
    FOR_EACH_SLOT (slot, settings->event_triggers)
        conditions |= settings->trigger_texts[slot].filter[0] ? slot_bit(slot) : 0;
    if (!*filters && !conditions)
        return 0;
    struct symbols symbols = {0};
    program_events_add_all(&symbols, program);
    builtin_events_add(&symbols);
    dynamic_events_add(&symbols, settings, false);
    int result = 0;
    for (struct filter_rule rule; result == 0 && filter_rule_next(&filters, &rule);)
        result = events_check_filter(&symbols, rule.pattern, rule.text, error);
    FOR_EACH_SLOT (slot, conditions) {
        const struct trigger_text *text = &settings->trigger_texts[slot];
        result = result < 0
                     ? result
                     : events_check_filter(&symbols, span_of(text->subject), span_of(text->filter), error);
    }
    symbols_deinit(&symbols);
    return result;
}
