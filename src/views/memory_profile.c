#include "views/memory_profile.h"

#include "select/builtin_events.h"
#include "views/locations.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>

/* A live block, by its process; or a call site, by its image. */
struct place {
    uint32_t owner;
    uint64_t address;
    struct memory_row *row;
    uint64_t bytes;
};

struct memory_view {
    struct sink sink;
    struct trace *trace;
    struct memory_profile *profile;
    uint32_t allocation_id;
    uint32_t free_id;
    /* Trees of <search.h>. */
    void *blocks;
    void *sites;
    void *rows;
    char text[LOCATION_MAX_BYTES];
};

static int compare_places(const void *a, const void *b)
{
    const struct place *first = a;
    const struct place *second = b;
    if (first->address != second->address)
        return first->address < second->address ? -1 : 1;
    return (first->owner > second->owner) - (first->owner < second->owner);
}

static int compare_sites(const void *a, const void *b)
{
    return strcmp(((const struct memory_row *)a)->site, ((const struct memory_row *)b)->site);
}

/* The item that equals `key`; or else a copy of that, which is added. */
static void *find_or_add(void **tree, const void *key, size_t size,
                         int (*compare)(const void *, const void *))
{
    void *const *found = tfind(key, tree, compare);
    if (found)
        return *found;
    void *copy = memcpy(allocate_zeroed(1, size), key, size);
    if (!tsearch(copy, tree, compare))
        abort();
    return copy;
}

static struct memory_row *row_for(struct memory_view *view, uint32_t image, uint64_t address)
{
    struct place *site = find_or_add(&view->sites, &(struct place){.owner = image, .address = address},
                                     sizeof *site, compare_places);
    if (site->row)
        return site->row;
    struct location location = symbols_locate_caller(&view->trace->symbols, image, address);
    *put_location(view->text, &view->trace->symbols, &location, OPTION_SYM_OFFSET) = '\0';
    site->row =
        find_or_add(&view->rows, &(struct memory_row){.site = view->text}, sizeof *site->row, compare_sites);
    if (site->row->site == view->text) {
        site->row->site = string_copy(view->text);
        ARRAY_PUSH(view->profile->rows, site->row);
    }
    return site->row;
}

static void take(struct sink *sink, const struct event *event)
{
    struct memory_view *view = (struct memory_view *)sink;
    if (event->kind != EVENT_RECORD ||
        (event->function != view->allocation_id && event->function != view->free_id))
        return;
    struct memory_record record = {0};
    record_copy(event->record, &record, sizeof record);
    if (!record.block)
        return;

    /* An address that is given again was freed, whether or not that was seen. */
    struct place key = {.owner = event->task->pid, .address = record.block};
    struct place *const *found = tfind(&key, &view->blocks, compare_places);
    if (found) {
        struct place *block = *found;
        block->row->leaked_blocks--;
        block->row->leaked_bytes -= block->bytes;
        tdelete(&key, &view->blocks, compare_places);
        free(block);
    }
    view->profile->knows_frees |= event->function == view->free_id;
    if (event->function == view->free_id)
        return;
    key.row = row_for(view, event->task->image, record.call_site);
    key.bytes = record.bytes;
    key.row->blocks++;
    key.row->bytes += record.bytes;
    key.row->leaked_blocks++;
    key.row->leaked_bytes += record.bytes;
    find_or_add(&view->blocks, &key, sizeof key, compare_places);
}

static int compare_rows(const void *a, const void *b)
{
    const struct memory_row *first = *(struct memory_row *const *)a;
    const struct memory_row *second = *(struct memory_row *const *)b;
    return first->bytes != second->bytes ? (first->bytes > second->bytes ? -1 : 1)
                                         : compare_sites(first, second);
}

static void keep(void *row)
{
    (void)row;
}

int memory_profile_init(struct memory_profile *profile, struct trace *trace, struct narrowing *narrowing,
                        progress_callback *progress, struct error *error)
{
    *profile = (struct memory_profile){0};
    AUTO_FREE struct memory_view *view = allocate_zeroed(1, sizeof *view);
    view->sink.take = take;
    view->trace = trace;
    view->profile = profile;
    view->allocation_id = symbols_builtin_id(&trace->symbols, BUILTIN_KMALLOC);
    view->free_id = symbols_builtin_id(&trace->symbols, BUILTIN_KFREE);
    if (!view->allocation_id)
        return FAIL(error, ENODATA, "%s has no allocations; record them with -e kmem", trace->name);
    /* A live trail lists the event whether or not it was on. */
    profile->knows_frees = view->free_id && trace->end.ending != ENDING_UNKNOWN;
    narrowing_replay(narrowing, &view->sink, progress);
    if (profile->rows.count)
        qsort(profile->rows.items, profile->rows.count, sizeof *profile->rows.items, compare_rows);
    tdestroy(view->blocks, free);
    tdestroy(view->sites, free);
    tdestroy(view->rows, keep);
    return 0;
}

void memory_profile_deinit(struct memory_profile *profile)
{
    for (size_t i = 0; i < profile->rows.count; i++) {
        free(profile->rows.items[i]->site);
        free(profile->rows.items[i]);
    }
    free(profile->rows.items);
}

static void print_row(const struct memory_profile *profile, const struct memory_row *row,
                      struct output *output)
{
    output_format(output, "%12" PRIu64 " %14" PRIu64, row->blocks, row->bytes);
    if (profile->knows_frees)
        output_format(output, " %12" PRIu64 " %14" PRIu64 "  %s\n", row->leaked_blocks, row->leaked_bytes,
                      row->site);
    else
        output_format(output, " %12s %14s  %s\n", "-", "-", row->site);
}

void memory_profile_print_table(const struct memory_profile *profile, struct output *output)
{
    output_format(output, "%s%12s %14s %12s %14s  %s%s\n", colour_if(output, COLOUR_BOLD), "Blocks", "Bytes",
                  "Leaked", "Leaked bytes", "Call site", colour_if(output, COLOUR_OFF));
    struct memory_row total = {.site = (char *)"(all)"};
    for (size_t i = 0; i < profile->rows.count; i++) {
        const struct memory_row *row = profile->rows.items[i];
        print_row(profile, row, output);
        total.blocks += row->blocks;
        total.bytes += row->bytes;
        total.leaked_blocks += row->leaked_blocks;
        total.leaked_bytes += row->leaked_bytes;
    }
    print_row(profile, &total, output);
}

void memory_profile_print_csv(const struct memory_profile *profile, struct output *output)
{
    output_format(output, "call_site,blocks,bytes,leaked_blocks,leaked_bytes\n");
    for (size_t i = 0; i < profile->rows.count; i++) {
        const struct memory_row *row = profile->rows.items[i];
        output->end = put_csv_text(output_line(output), row->site);
        output_format(output, ",%" PRIu64 ",%" PRIu64, row->blocks, row->bytes);
        if (profile->knows_frees)
            output_format(output, ",%" PRIu64 ",%" PRIu64 "\n", row->leaked_blocks, row->leaked_bytes);
        else
            output_format(output, ",,\n");
    }
}
