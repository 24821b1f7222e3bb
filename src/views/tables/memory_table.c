/* The table of "profile --memory". */
#include "views/locations.h"
#include "views/tables/results.h"

struct memory_row {
    char *site;
    struct location location;
    struct memory_usage usage;
};

static int compare_rows(const void *a, const void *b)
{
    const struct memory_row *first = a;
    const struct memory_row *second = b;
    if (first->usage.bytes != second->usage.bytes)
        return first->usage.bytes > second->usage.bytes ? -1 : 1;
    return strcmp(first->site, second->site);
}

static void add_row(const struct memory_profile *profile, const struct memory_row *row, struct table *table)
{
    struct memory_usage usage = row->usage;
    table_add_located_text(table, row->site, row->location);
    table_add_figure(table, (int64_t)usage.blocks, true, profile->allocated_mark);
    table_add_figure(table, (int64_t)usage.bytes, true, profile->allocated_mark);
    table_add_figure(table, (int64_t)usage.leaked_blocks, profile->knows_frees, profile->leaked_mark);
    table_add_figure(table, (int64_t)usage.leaked_bytes, profile->knows_frees, profile->leaked_mark);
    table_add_quality(table, (struct mark){0});
}

void memory_profile_tabulate(const struct memory_profile *profile, bool with_total, struct table *table)
{
    static const struct column columns[] = {{"call_site", "Call site", COLUMN_TEXT},
                                            {"blocks", "Blocks", COLUMN_COUNT},
                                            {"bytes", "Bytes", COLUMN_COUNT},
                                            {"leaked_blocks", "Leaked", COLUMN_COUNT},
                                            {"leaked_bytes", "Leaked bytes", COLUMN_COUNT}};
    size_t count = profile->sites.count;
    AUTO_FREE struct memory_row *rows = allocate_zeroed(count, sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        const struct memory_site *site = &profile->sites.items[i];
        char text[LOCATION_MAX_BYTES];
        *put_location_name(text, &profile->trace->symbols, &site->location, OPTION_SYM_OFFSET) = '\0';
        rows[i] = (struct memory_row){string_copy(text), site->location, site->usage};
    }
    qsort(rows, count, sizeof *rows, compare_rows);

    table_add_columns(table, columns, COUNT_OF(columns));
    table_add_quality_columns(table);
    if (with_total)
        add_row(profile, &(struct memory_row){"(all)", .usage = profile->total}, table);
    for (size_t i = 0; i < count; i++) {
        add_row(profile, &rows[i], table);
        free(rows[i].site);
    }
}
