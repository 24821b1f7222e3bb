#include "views/tables/source_columns.h"

#include "base/text.h"
#include "views/label_sources.h"
#include "views/tables/function_names.h"

enum {
    FOR_PEOPLE,
    FILE_NAME,
    LINE,
    OTHERS,
    SOURCE_COLUMNS,
};

static source_list sources_of_cell(const struct table *table, const struct cell *cell,
                                   struct symbols *symbols, struct label_index *index)
{
    if (!cell->location)
        return sources_of_label(symbols, index, cell->text);
    source_list sources = {0};
    struct source source = source_of_location(symbols, &table->locations.items[cell->location - 1]);
    if (source.path.length)
        ARRAY_PUSH(sources, source);
    return sources;
}

static char *others_text(const source_list *sources)
{
    ARRAY(char) text = {0};
    for (size_t i = 1; i < sources->count; i++) {
        AUTO_FREE char *path = source_path_text(sources->items[i]);
        AUTO_FREE char *one = string_format("%s%s:%u", i > 1 ? "; " : "", path, sources->items[i].line);
        ARRAY_RESERVE(text, text.count + strlen(one) + 1);
        text.count = (size_t)(stpcpy(text.items + text.count, one) - text.items);
    }
    return text.items ? text.items : string_copy("");
}

void table_add_sources(struct table *table, struct symbols *symbols)
{
    static const struct column columns[SOURCE_COLUMNS] = {
        [FOR_PEOPLE] = {NULL, "Source", COLUMN_TEXT},
        [FILE_NAME] = {"file", NULL, COLUMN_TEXT},
        [LINE] = {"line", NULL, COLUMN_COUNT},
        [OTHERS] = {"other_lines", NULL, COLUMN_TEXT},
    };
    if (!symbols->shows_lines || !table_names_functions(table))
        return;
    size_t rows = table_row_count(table);
    AUTO_FREE char **texts = allocate_zeroed(SOURCE_COLUMNS * rows, sizeof *texts);
    struct label_index index;
    label_index_init(&index, symbols);
    for (size_t row = 0; row < rows; row++) {
        source_list sources = sources_of_cell(table, table_row(table, row), symbols, &index);
        texts[FOR_PEOPLE * rows + row] = sources.count ? sources_text(&sources) : NULL;
        texts[FILE_NAME * rows + row] = sources.count ? source_path_text(sources.items[0]) : string_copy("");
        texts[LINE * rows + row] = sources.count ? string_format("%u", sources.items[0].line) : NULL;
        texts[OTHERS * rows + row] = others_text(&sources);
        free(sources.items);
    }
    label_index_deinit(&index);
    for (size_t i = 0; i < SOURCE_COLUMNS; i++)
        table_append_column(table, columns[i], (const char *const *)texts + i * rows);
    for (size_t i = 0; i < SOURCE_COLUMNS * rows; i++)
        free(texts[i]);
}
