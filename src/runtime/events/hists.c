/*
 * A preempted thread may go on with an old program at any later time. So a program is never changed or freed,
 * and a table is never unmapped. To keep a process from running out of mappings, a slot's next table is
 * mapped over its last one. An old program stays within the old size, so at worst it spoils a count there.
 */
#include "runtime/events/hists.h"

#include "base/pages.h"
#include "runtime/core/heap.h"
#include "runtime/core/runtime.h"
#include "runtime/events/state.h"
#include "runtime/trail/apply.h"
#include "runtime/trail/leave.h"
#include "runtime/trail/prefault.h"
#include "runtime/trail/publish.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

static struct hist_registry *const hists = &events_state.hists;

static bool is_mapped(const struct joined_table *table, const struct hist_place *place)
{
    return table->start && table->join_count == runtime.join_count && table->offset == place->offset &&
           table->size >= hist_extent_bytes(place);
}

static void map_table(struct joined_table *table, const struct hist_place *place, int fd)
{
    size_t size = hist_extent_bytes(place);
    uint8_t *start = trail_map_extent(&runtime.trail, fd, place->offset, size);
    if (!start) {
        apply_note_failure(APPLY_NO_MEMORY);
        return;
    }
    if (!table->start || table->join_count != runtime.join_count || table->size < size ||
        mremap(start, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, table->start) == MAP_FAILED) {
        *table = (struct joined_table){.start = start, .size = size, .join_count = runtime.join_count};
        leave_note_mapping(start, size);
    }
    table->offset = place->offset;
    prefault(table->start + hist_bank_offset(place->bank_bytes, LOAD(*(uint32_t *)table->start)),
             place->bank_bytes);
}

void hists_map_tables(unsigned instance, int fd)
{
    const struct settings *settings = active_settings(instance);
    FOR_EACH_SLOT (slot, settings ? settings_triggers_for(settings, TRIGGER_HIST) : 0)
        if (!is_mapped(&hists->tables[instance][slot], &settings->hists[slot]))
            map_table(&hists->tables[instance][slot], &settings->hists[slot], fd);
}

static void *mapped_table(void *context, unsigned slot)
{
    unsigned instance = *(const unsigned *)context;
    const struct joined_table *table = &hists->tables[instance][slot];
    return is_mapped(table, &runtime.instances[instance].settings->hists[slot]) ? table->start : NULL;
}

/* A pattern for several events is expected to meet some that lack its fields. */
static bool names_event(struct span subject, const struct event_format *format)
{
    size_t colon = span_find(subject, ':');
    return span_is(span_after(subject, colon < subject.length ? colon + 1 : 0), format->name);
}

const struct hist_program *hists_program(const struct runtime_event *event, unsigned instance, unsigned slot,
                                         const struct hist_program *old)
{
    const struct settings *settings = runtime.instances[instance].settings;
    struct hist_compilation *compilation = &hists->compilation;
    compilation->format = &event->format;
    compilation->synthetic_events = top_settings()->synthetic_events;
    int result = hist_build(compilation, settings, slot, mapped_table, &instance);
    if (result == 0 && old &&
        memcmp(old, &compilation->program, sizeof *old) == 0) // NOLINT: its padding is zeroed
        return old;
    struct hist_program *program = result == 0 ? heap_take(sizeof *program) : NULL;
    if (program) {
        prefault(program, sizeof *program);
        return memcpy(program, &compilation->program, sizeof *program);
    }
    if (result != -EINVAL)
        apply_note_failure(APPLY_NO_MEMORY);
    struct span text = settings_hist_text(settings, slot);
    if (result != -EINVAL || names_event(span_of(settings->trigger_texts[slot].subject), &event->format))
        publish_note("%s:%s is not counted by %.*s: %s", event->format.system, event->format.name,
                     (int)min_u64(text.length, 200), text.start,
                     result == -EINVAL ? compilation->failure.reason : "out of memory");
    return NULL;
}
