#include "views/tables/function_names.h"

#include "base/name_table.h"
#include "base/text.h"
#include "read/label_index.h"
#include "read/matching.h"
#include "read/shared_code.h"
#include "read/short_labels.h"

void table_keep_functions(struct table *table, const struct symbols *symbols, const char *glob, size_t most)
{
    struct label_index index;
    label_index_init(&index, symbols);
    AUTO_FREE bool *wanted = allocate_zeroed(table_row_count(table), sizeof *wanted);
    char module[MODULE_NAME_BYTES];
    enum name_match how = glob ? match_how(symbols, label_split(glob, module)) : MATCH_GLOB;
    struct function_name name;
    for (size_t row = 0; row < table_row_count(table); row++) {
        const char *label = table_row(table, row)->text;
        wanted[row] = !glob || (label && match_label(glob, label, how));
        for (uint32_t id = label && !wanted[row] ? label_index_first(&index, label) : 0; id;
             id = index.next[id])
            wanted[row] |= symbols_name(symbols, id, &name) && match_name(glob, label, &name, how);
    }
    table_keep(table, wanted, most);
    label_index_deinit(&index);
}

static char *in_full(struct label_index *index, const char *label)
{
    uint32_t id = label_index_first(index, label);
    struct function_name name;
    struct whole_name whole;
    if (!id || !symbols_name(index->symbols, id, &name) || !name.is_abridged ||
        whole_name_init(&whole, name.symbol) < 0)
        return string_copy(label);
    AUTO_FREE char *safe = text_escape(whole.text);
    bool is_outline = whole.is_outline;
    whole_name_deinit(&whole);
    return is_outline ? string_copy(label)
                      : string_format("%s%s", safe, label + index->symbols->labels[id].name_length);
}

/* Lists the other functions that share their code with those of this label. Returns NULL if there are none.
 */
static char *sharers_of(struct label_index *index, const char *label, enum name_style style)
{
    struct name_table others = {0};
    struct function_name name;
    for (uint32_t id = label_index_first(index, label); id; id = index->next[id])
        if (symbols_traces_aliases(index->symbols, id) && symbols_name(index->symbols, id, &name))
            shared_code_add_names(&name, &others);
    if (others.names.count && style == NAMES_SHORT) {
        AUTO_FREE char *first = others.names.items[0];
        others.names.items[0] = label_shorten(first);
    }
    char *text = shared_code_join(&others, style == NAMES_SHORT ? 1 : SIZE_MAX);
    name_table_deinit(&others);
    return text;
}

bool table_names_functions(const struct table *table)
{
    const char *key = table->columns[0].key;
    return key && (strcmp(key, "function") == 0 || strcmp(key, "call_site") == 0);
}

void table_present_names(struct table *table, const struct symbols *symbols, enum name_style style)
{
    if (!table_names_functions(table))
        return;
    size_t rows = table_row_count(table);
    struct name_table labels = {0};
    AUTO_FREE uint32_t *numbers = allocate_zeroed(rows, sizeof *numbers);
    for (size_t row = 0; row < rows; row++)
        numbers[row] = name_table_number(&labels, span_of(table_row(table, row)->text));

    struct label_index index;
    label_index_init(&index, symbols);
    size_t count = labels.names.count;
    AUTO_FREE char **texts = allocate_zeroed(count, sizeof *texts);
    AUTO_FREE char **sharers = allocate_zeroed(count, sizeof *sharers);
    bool any_shares = false;
    if (style == NAMES_SHORT)
        labels_shorten(&labels, texts);
    for (size_t i = 0; i < count; i++) {
        if (style != NAMES_SHORT)
            texts[i] = in_full(&index, labels.names.items[i]);
        sharers[i] = sharers_of(&index, labels.names.items[i], style);
        any_shares |= sharers[i] != NULL;
    }

    AUTO_FREE const char **column = allocate_zeroed(rows, sizeof *column);
    for (size_t row = 0; row < rows; row++) {
        const char *text = texts[numbers[row]];
        const char *others = sharers[numbers[row]];
        struct cell *cell = table_row(table, row);
        free(cell->text);
        cell->text = others && style != NAMES_FOR_SCRIPTS
                         ? string_format("%s  (shares code with %s)", text, others)
                         : string_copy(text);
        column[row] = others ? others : "";
    }
    if (any_shares && style == NAMES_FOR_SCRIPTS)
        table_append_column(table, (struct column){"shares_code_with", NULL, COLUMN_TEXT}, column);
    for (size_t i = 0; i < count; i++) {
        free(texts[i]);
        free(sharers[i]);
    }
    label_index_deinit(&index);
    name_table_deinit(&labels);
}
