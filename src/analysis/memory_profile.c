#include "analysis/memory_profile.h"

#include "views/locations.h"

#include <errno.h>
#include <search.h>

struct memory_row {
    char *site;
    uint64_t blocks;
    uint64_t bytes;
    uint64_t leaked_blocks;
    uint64_t leaked_bytes;
};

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
    ARRAY(struct memory_row *) list;
    bool knows_frees;
    unsigned reasons;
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
        ARRAY_PUSH(view->list, site->row);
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
    view->knows_frees |= event->function == view->free_id;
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

static void destroy_row(void *row)
{
    free(((struct memory_row *)row)->site);
    free(row);
}

static void add_row(const struct memory_view *view, const struct memory_row *row, struct table *table)
{
    table_add_text(table, row->site);
    uint64_t given[] = {row->blocks, row->bytes};
    for (size_t i = 0; i < COUNT_OF(given); i++)
        table_add_figure(table, (int64_t)given[i], true, mark_of(FIGURE_CALLS, view->reasons));
    uint64_t leaked[] = {row->leaked_blocks, row->leaked_bytes};
    for (size_t i = 0; i < COUNT_OF(leaked); i++)
        table_add_figure(table, (int64_t)leaked[i], view->knows_frees, mark_estimated(view->reasons));
    table_add_quality(table, (struct mark){0});
}

int tabulate_memory(struct trace *trace, struct narrowing *narrowing, progress_callback *progress,
                    bool with_total, struct table *table, struct error *error)
{
    static const struct column columns[] = {{"call_site", "Call site", COLUMN_TEXT},
                                            {"blocks", "Blocks", COLUMN_COUNT},
                                            {"bytes", "Bytes", COLUMN_COUNT},
                                            {"leaked_blocks", "Leaked", COLUMN_COUNT},
                                            {"leaked_bytes", "Leaked bytes", COLUMN_COUNT}};
    AUTO_FREE struct memory_view *view = allocate_zeroed(1, sizeof *view);
    view->sink.take = take;
    view->trace = trace;
    view->allocation_id = symbols_builtin_id(&trace->symbols, BUILTIN_KMALLOC);
    view->free_id = symbols_builtin_id(&trace->symbols, BUILTIN_KFREE);
    if (!view->allocation_id)
        return FAIL(error, ENODATA, "%s has no allocations; record them with -e kmem", trace->name);
    /* A live trail lists the event whether or not it was on. */
    view->knows_frees = view->free_id && trace->end.ending != ENDING_UNKNOWN;
    view->reasons = narrowing_replay(narrowing, &view->sink, progress) & (REASON_LOST | REASON_PARTIAL);
    if (view->list.count)
        qsort(view->list.items, view->list.count, sizeof *view->list.items, compare_rows);

    struct memory_row total = {.site = (char *)"(all)"};
    for (size_t i = 0; i < view->list.count; i++) {
        total.blocks += view->list.items[i]->blocks;
        total.bytes += view->list.items[i]->bytes;
        total.leaked_blocks += view->list.items[i]->leaked_blocks;
        total.leaked_bytes += view->list.items[i]->leaked_bytes;
    }
    table_add_columns(table, columns, COUNT_OF(columns));
    table_add_quality_columns(table);
    if (with_total)
        add_row(view, &total, table);
    for (size_t i = 0; i < view->list.count; i++)
        add_row(view, view->list.items[i], table);
    tdestroy(view->blocks, free);
    tdestroy(view->sites, free);
    tdestroy(view->rows, destroy_row);
    free(view->list.items);
    return 0;
}
