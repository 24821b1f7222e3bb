#include "views/tables/table.h"

#include "base/text.h"

#include <errno.h>
#include <inttypes.h>

void table_deinit(struct table *table)
{
    for (size_t i = 0; i < table->cells.count; i++)
        free(table->cells.items[i].text);
    free(table->cells.items);
    free(table->locations.items);
}

void table_add_columns(struct table *table, const struct column *columns, size_t count)
{
    for (size_t i = 0; i < count && table->column_count < TABLE_MAX_COLUMNS; i++)
        table->columns[table->column_count++] = columns[i];
}

void table_add_text(struct table *table, const char *text)
{
    ARRAY_PUSH(table->cells, (struct cell){.text = string_copy(text), .is_known = true});
}

void table_add_located_text(struct table *table, const char *text, struct location location)
{
    ARRAY_PUSH(table->locations, location);
    table_add_text(table, text);
    table->cells.items[table->cells.count - 1].location = (uint32_t)table->locations.count;
}

void table_add_number(struct table *table, int64_t number, bool is_known)
{
    ARRAY_PUSH(table->cells, (struct cell){.number = is_known ? number : 0, .is_known = is_known});
}

void table_add_figure(struct table *table, int64_t number, bool is_known, struct mark mark)
{
    table_add_number(table, number, is_known);
    if (is_known)
        table->cells.items[table->cells.count - 1].mark = mark;
}

void table_add_quality_columns(struct table *table)
{
    static const struct column columns[] = {
        {"quality", NULL, COLUMN_TEXT}, {"reason", NULL, COLUMN_TEXT}, {NULL, "Quality", COLUMN_NOTE}};
    table_add_columns(table, columns, COUNT_OF(columns));
}

void table_add_quality(struct table *table, struct mark more)
{
    for (size_t back = table->cells.count % table->column_count; back > 0; back--)
        more = mark_worse(more, table->cells.items[table->cells.count - back].mark);
    table_add_text(table, quality_name(more.quality));
    table_add_text(table, reasons_text(more.reasons).text);
    /* Nearly every row has that reason, so people are told of it once, below the table. */
    table_add_text(table, more.reasons == REASON_OVERHEAD ? "" : mark_text(more).text);
}

size_t table_row_count(const struct table *table)
{
    return table->cells.count / table->column_count;
}

struct cell *table_row(const struct table *table, size_t row)
{
    return &table->cells.items[row * table->column_count];
}

size_t table_depth(const struct table *table, size_t row)
{
    for (size_t column = 0; column < table->column_count; column++)
        if (table->columns[column].kind == COLUMN_DEPTH)
            return (size_t)table_row(table, row)[column].number;
    return 0;
}

void table_append_column(struct table *table, struct column column, const char *const *texts)
{
    struct table wider = *table;
    memset(&wider.cells, 0, sizeof wider.cells);
    table_add_columns(&wider, &column, 1);
    for (size_t row = 0; row < table_row_count(table); row++) {
        for (size_t i = 0; i < table->column_count; i++)
            ARRAY_PUSH(wider.cells, table_row(table, row)[i]);
        if (texts[row])
            table_add_text(&wider, texts[row]);
        else
            table_add_number(&wider, 0, false);
    }
    free(table->cells.items);
    *table = wider;
}

struct row_ordering {
    const struct table *table;
    size_t column;
};

static int compare_rows(const void *a, const void *b, void *context)
{
    const struct row_ordering *ordering = context;
    const struct cell *first = table_row(ordering->table, *(const size_t *)a) + ordering->column;
    const struct cell *second = table_row(ordering->table, *(const size_t *)b) + ordering->column;
    int order = first->text ? strverscmp(first->text, second->text)
                            : (imaxabs(first->number) < imaxabs(second->number)) -
                                  (imaxabs(first->number) > imaxabs(second->number));
    return order ? order : (first > second) - (first < second);
}

static int find_column(const struct table *table, const char *wanted, size_t *column, struct error *error)
{
    char keys[768] = "";
    for (*column = 0; *column < table->column_count; ++*column) {
        const struct column *candidate = &table->columns[*column];
        if (!candidate->key)
            continue;
        bool is_time = candidate->kind == COLUMN_TIME || candidate->kind == COLUMN_TIME_CHANGE;
        AUTO_FREE char *key = string_format(
            "%.*s", (int)(strlen(candidate->key) - (is_time ? strlen("_ns") : 0)), candidate->key);
        if (strcmp(wanted, key) == 0 || strcmp(wanted, candidate->key) == 0 ||
            (candidate->title && strcasecmp(wanted, candidate->title) == 0))
            return 0;
        text_append(keys, sizeof keys, ", ", key);
    }
    return FAIL(error, EINVAL, "there is no column '%.100s' to sort by; choose one of %s", wanted, keys);
}

/* Puts the rows from `first` up to `end` in order. They are some siblings, each with its descendants. */
static void order_rows(struct row_ordering *ordering, size_t first, size_t end, size_t *order)
{
    ARRAY(size_t) siblings = {0};
    size_t depth = first < end ? table_depth(ordering->table, first) : 0;
    for (size_t row = first; row < end; row++)
        if (table_depth(ordering->table, row) == depth)
            ARRAY_PUSH(siblings, row);
    if (siblings.count)
        qsort_r(siblings.items, siblings.count, sizeof *siblings.items, compare_rows, ordering);
    for (size_t i = 0; i < siblings.count; i++) {
        size_t row = siblings.items[i];
        size_t after = row + 1;
        while (after < end && table_depth(ordering->table, after) > depth)
            after++;
        *order = row;
        order_rows(ordering, row + 1, after, order + 1);
        order += after - row;
    }
    free(siblings.items);
}

int table_sort(struct table *table, const char *key, struct error *error)
{
    struct row_ordering ordering = {table, 0};
    int result = find_column(table, key, &ordering.column, error);
    if (result < 0)
        return result;
    size_t rows = table_row_count(table);
    AUTO_FREE size_t *order = allocate_zeroed(rows, sizeof *order);
    order_rows(&ordering, 0, rows, order);
    struct cell *sorted = allocate_zeroed(table->cells.capacity, sizeof *sorted);
    for (size_t row = 0; row < rows; row++)
        memcpy(&sorted[row * table->column_count], table_row(table, order[row]),
               table->column_count * sizeof *sorted);
    free(table->cells.items);
    table->cells.items = sorted;
    return 0;
}

void table_keep(struct table *table, const bool *wanted, size_t most)
{
    size_t rows = table_row_count(table);
    AUTO_FREE bool *is_needed = allocate_zeroed(rows, sizeof *is_needed);
    for (size_t row = rows, needed_depth = 0; row-- > 0;) {
        is_needed[row] = wanted[row] || table_depth(table, row) < needed_depth;
        needed_depth = is_needed[row] ? table_depth(table, row) : needed_depth;
    }
    size_t kept = 0;
    for (size_t row = 0; row < rows; row++) {
        struct cell *cells = table_row(table, row);
        bool keeps = kept < most && is_needed[row];
        for (size_t column = 0; column < table->column_count && !keeps; column++)
            free(cells[column].text);
        if (keeps)
            memmove(table_row(table, kept++), cells, table->column_count * sizeof *cells);
    }
    table->cells.count = kept * table->column_count;
}
