/* Prints a table for people, as CSV or as JSON. */
#include "views/escape.h"
#include "views/tables/table.h"

#include <inttypes.h>
#include <stdio.h>

#define CELL_BYTES 256
/* What follows a longer name is not lined up. */
#define ALIGNED_NAME_BYTES 40
#define MILLION 1000000
/* In a deeper tree, indentation starts again after this many levels, so that the names stay in view. */
#define INDENTED_LEVELS 32

/* The names on the way to a row of a tree, by depth. */
struct row_path {
    const char **names;
    size_t depth;
};

static const char *readable(enum column_kind kind, const struct cell *cell, char text[CELL_BYTES])
{
    if (!cell->is_known || cell->text)
        return cell->text ? cell->text : "-";
    char time[TIME_TEXT_BYTES];
    const char *mark = quality_sign(cell->mark.quality);
    const char *sign = cell->number < 0 ? "-" : "";
    if (cell->number > 0 && (kind == COLUMN_COUNT_CHANGE || kind == COLUMN_TIME_CHANGE))
        sign = "+";
    if (kind == COLUMN_TIME || kind == COLUMN_TIME_CHANGE)
        snprintf(text, CELL_BYTES, "%s%s%s", mark, sign, time_text((uint64_t)imaxabs(cell->number), time));
    else if (kind == COLUMN_FRACTION)
        snprintf(text, CELL_BYTES, "%s%.1f%%", mark, 100 * (double)cell->number / MILLION);
    else
        snprintf(text, CELL_BYTES, "%s%s%jd", mark, sign, imaxabs(cell->number));
    return text;
}

static bool is_for_people(const struct table *table, size_t column)
{
    bool has_content = table->columns[column].kind != COLUMN_NOTE;
    for (size_t row = 0; !has_content && row < table_row_count(table); row++)
        has_content = *table_row(table, row)[column].text;
    return has_content && table->columns[column].title;
}

static void indent(size_t depth, struct output *output)
{
    size_t levels = depth % INDENTED_LEVELS;
    if (depth > levels)
        output_format(output, "+%zu ", depth - levels);
    output_format(output, "%*s", 2 * (int)levels, "");
}

/* Line 0 has the titles. */
static void print_last_text(const struct table *table, size_t line, size_t column, size_t name_width,
                            struct output *output)
{
    const char *name = line ? table_row(table, line - 1)->text : table->columns[0].title;
    const char *text = line ? table_row(table, line - 1)[column].text : table->columns[column].title;
    if (*text)
        output_format(output, "  %*s", (int)excess_over(name_width, strlen(name)), "");
    output_bytes(output, text, strlen(text));
}

static void print_for_people(const struct table *table, struct output *output)
{
    char text[CELL_BYTES];
    int widths[TABLE_MAX_COLUMNS] = {0};
    bool is_shown[TABLE_MAX_COLUMNS] = {is_for_people(table, 0)};
    size_t last = 0;
    for (size_t column = 1; column < table->column_count; column++) {
        last = table->columns[column].kind == COLUMN_VALUE ? column : last;
        is_shown[column] = column != last && is_for_people(table, column);
        widths[column] = table->columns[column].title ? (int)strlen(table->columns[column].title) : 0;
        for (size_t row = 0; row < table_row_count(table); row++)
            widths[column] = (int)max_u64(
                (uint64_t)widths[column],
                strlen(readable(table->columns[column].kind, table_row(table, row) + column, text)));
    }
    size_t name_width = last ? strlen(table->columns[0].title) : 0;
    for (size_t row = 0; last && row < table_row_count(table); row++)
        name_width = max_u64(name_width, min_u64(strlen(table_row(table, row)->text), ALIGNED_NAME_BYTES));
    for (size_t line = 0; line <= table_row_count(table); line++) {
        output_format(output, "%s", line ? "" : colour_if(output, COLOUR_BOLD));
        for (size_t place = 1; place <= table->column_count; place++) {
            size_t column = place % table->column_count;
            const struct column *heading = &table->columns[column];
            if (!is_shown[column])
                continue;
            const char *shown =
                line ? readable(heading->kind, table_row(table, line - 1) + column, text) : heading->title;
            output_format(output, "  %*s", (int)excess_over((uint64_t)widths[column], strlen(shown)), "");
            if (line && !column)
                indent(table_depth(table, line - 1), output);
            output_bytes(output, shown, strlen(shown));
        }
        if (last)
            print_last_text(table, line, last, name_width, output);
        output_format(output, "%s\n", line ? "" : colour_if(output, COLOUR_OFF));
    }
}

/* A function's name may be longer than OUTPUT_LINE_MAX, so it is escaped in a buffer of its own. */
static void print_text(const char *text, enum table_style style, struct output *output)
{
    AUTO_FREE char *quoted = allocate_zeroed(strlen(text) + 1, sizeof "\\u0000");
    char *end = style == TABLE_CSV ? put_csv_text(quoted, text) : put_json_text(quoted, span_of(text));
    output_bytes(output, quoted, (size_t)(end - quoted));
}

/* Joins the names as folded stacks do. */
static void print_path(const struct row_path *path, enum table_style style, struct output *output)
{
    size_t length = 0;
    for (size_t depth = 1; depth <= path->depth; depth++)
        length += strlen(path->names[depth]) + 1;
    AUTO_FREE char *text = allocate_zeroed(length + 1, strlen("\\x3b"));
    char *end = text;
    for (size_t depth = 1; depth <= path->depth; depth++) {
        end = depth > 1 ? PUT_LITERAL(end, ";") : end;
        for (const char *at = path->names[depth]; *at; at++)
            end = *at == ';' ? PUT_LITERAL(end, "\\x3b") : put_bytes(end, at, 1);
    }
    print_text(text, style, output);
}

static void print_value(enum column_kind kind, const struct cell *cell, enum table_style style,
                        struct output *output)
{
    size_t length = kind == COLUMN_VALUE ? strlen(cell->text) : 0;
    AUTO_FREE char *unquoted = length >= 2 && cell->text[0] == '"' && cell->text[length - 1] == '"'
                                   ? string_format("%.*s", (int)length - 2, cell->text + 1)
                                   : NULL;
    if (kind == COLUMN_TEXT || kind == COLUMN_VALUE)
        print_text(unquoted ? unquoted : cell->text, style, output);
    else if (cell->text)
        output_format(output, "%s", cell->text);
    else if (cell->is_known && kind == COLUMN_FRACTION)
        output_format(output, "%" PRId64 ".%06" PRId64, cell->number / MILLION, cell->number % MILLION);
    else if (cell->is_known)
        output_format(output, "%" PRId64, cell->number);
    else if (style == TABLE_JSON)
        output_format(output, "null");
}

/* With NULL `cells`, it prints the keys alone, as the header of a CSV file. */
static void print_record(const struct table *table, const struct cell *cells, const struct row_path *path,
                         enum table_style style, struct output *output)
{
    const char *separator = "";
    for (size_t column = 0; column < table->column_count; column++) {
        const char *key = table->columns[column].key;
        if (!key)
            continue;
        output_format(output, style == TABLE_JSON ? "%s\"%s\": " : "%s%s", separator,
                      style == TABLE_JSON || !cells ? key : "");
        if (cells && table->columns[column].kind == COLUMN_PATH)
            print_path(path, style, output);
        else if (cells)
            print_value(table->columns[column].kind, &cells[column], style, output);
        separator = style == TABLE_JSON ? ", " : ",";
    }
}

/* Prints a row, which must be the next after the last one that `path` was used for. */
static void print_row(const struct table *table, size_t row, struct row_path *path, enum table_style style,
                      struct output *output)
{
    path->depth = table_depth(table, row);
    path->names[path->depth] = table_row(table, row)->text;
    print_record(table, table_row(table, row), path, style, output);
}

static void print_csv(const struct table *table, struct output *output)
{
    struct row_path path = {.names = allocate_zeroed(table_row_count(table), sizeof *path.names)};
    print_record(table, NULL, &path, TABLE_CSV, output);
    for (size_t row = 0; row < table_row_count(table); row++) {
        output_format(output, "\n");
        print_row(table, row, &path, TABLE_CSV, output);
    }
    output_format(output, "\n");
    free(path.names);
}

static void print_json(const struct table *table, struct output *output)
{
    struct row_path path = {.names = allocate_zeroed(table_row_count(table), sizeof *path.names)};
    output_format(output, "[");
    for (size_t row = 0; row < table_row_count(table); row++) {
        output_format(output, "%s\n  {", row ? "," : "");
        print_row(table, row, &path, TABLE_JSON, output);
        output_format(output, "}");
    }
    output_format(output, "\n]\n");
    free(path.names);
}

void table_print(const struct table *table, enum table_style style, struct output *output)
{
    if (style == TABLE_FOR_PEOPLE)
        print_for_people(table, output);
    else if (style == TABLE_CSV)
        print_csv(table, output);
    else
        print_json(table, output);
}
