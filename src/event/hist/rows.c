#include "event/hist/rows.h"

#include "base/cursor.h"
#include "event/filter/filter.h"

#include <errno.h>
#include <string.h>

static struct span take_text(struct cursor *cursor, size_t size)
{
    const char *text = cursor_take(cursor, size);
    return text ? (struct span){text, size} : span_of("");
}

static struct hist_cell take_cell(struct hist_cells *cells, uint32_t image_offset)
{
    struct hist_cell cell = {hist_cells_take(cells), span_of("")};
    cell.value.head.image += cell.value.head.image ? image_offset : 0;
    if (cell.value.head.flags & HIST_HAS_NAME) {
        struct hist_value name = hist_cells_take(cells);
        cells->failed |= name.head.kind != HIST_TEXT;
        cell.name = cells->failed ? cell.name : (struct span){name.bytes, name.head.length};
    }
    return cell;
}

static bool has_sums(const struct hist_definition *definition, const struct hist_cell *row)
{
    for (size_t i = 0; i <= definition->value_count; i++)
        if (row[definition->key_count + i].value.head.kind != HIST_INTEGER)
            return false;
    return true;
}

int hist_rows_init(struct hist_rows *rows, const void *bytes, size_t size)
{
    *rows = (struct hist_rows){0};
    const struct hist_definition *definition = &rows->definition;
    struct cursor cursor = cursor_over(bytes, size);
    cursor_read(&cursor, sizeof rows->head, &rows->head);
    rows->subject = take_text(&cursor, rows->head.subject_bytes);
    rows->trigger = take_text(&cursor, rows->head.trigger_bytes);
    rows->filter = take_text(&cursor, rows->head.filter_bytes);
    if (cursor.failed || size % sizeof(uint64_t) ||
        hist_parse(&rows->definition, rows->trigger, &(struct hist_failure){0}) < 0)
        return -EBADMSG;
    const uint64_t *end = (const uint64_t *)cursor.end;
    struct hist_cells cells = {end - cursor_left(&cursor) / sizeof(uint64_t), end, false};

    size_t width = definition->key_count + 1U + definition->value_count;
    size_t after_rows = 0;
    for (size_t i = 0; i < definition->action_count; i++) {
        width += hist_cells_of_action(&definition->actions[i]);
        after_rows += definition->actions[i].deed == DEED_SNAPSHOT ? 1U + definition->key_count : 0;
    }
    size_t count = rows->head.row_count * width + after_rows;
    if (count > (size_t)(cells.end - cells.at))
        return -EBADMSG;
    rows->cells = allocate_zeroed(count + 1, sizeof *rows->cells);
    for (size_t i = 0; i < count; i++)
        rows->cells[i] = take_cell(&cells, rows->head.image_offset);
    for (size_t i = 0; i < rows->head.row_count; i++) {
        ARRAY_PUSH(rows->rows, rows->cells + i * width);
        cells.failed |= !has_sums(definition, rows->cells + i * width);
    }
    rows->snapshots = rows->cells + count - after_rows;
    if (cells.failed)
        hist_rows_deinit(rows);
    return cells.failed ? -EBADMSG : 0;
}

void hist_rows_deinit(struct hist_rows *rows)
{
    free(rows->rows.items);
    free(rows->cells);
}

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static uint64_t rank_of(struct hist_value value)
{
    size_t size = value.head.length == sizeof(float) ? sizeof(float) : sizeof(double);
    return value.head.kind == HIST_REAL ? real_rank(value.number, size) : value.number;
}

static int compare_values(struct hist_value a, struct hist_value b)
{
    if (a.head.kind != b.head.kind)
        return compare_numbers(a.head.kind, b.head.kind);
    if (hist_has_bytes(a.head)) {
        int order = memcmp(a.bytes, b.bytes, min_u64(a.head.length, b.head.length));
        return order ? order : compare_numbers(a.head.length, b.head.length);
    }
    bool is_a_negative = (a.head.flags & HIST_IS_SIGNED) && (int64_t)a.number < 0;
    bool is_b_negative = (b.head.flags & HIST_IS_SIGNED) && (int64_t)b.number < 0;
    if (a.head.kind == HIST_INTEGER && is_a_negative != is_b_negative)
        return is_a_negative ? -1 : 1;
    return compare_numbers(rank_of(a), rank_of(b));
}

/* Rows that the trigger's sort leaves equal go by their keys, so that the same counts always print alike. */
static int compare_rows(const void *a, const void *b, void *context)
{
    const struct hist_definition *definition = context;
    const struct hist_cell *first = *(struct hist_cell *const *)a;
    const struct hist_cell *second = *(struct hist_cell *const *)b;
    int order = 0;
    for (size_t i = 0; i < definition->sort_count && !order; i++) {
        struct hist_sort sort = definition->sorts[i];
        size_t column = sort.index;
        if (sort.column != HIST_COLUMN_KEY)
            column += definition->key_count + (sort.column == HIST_COLUMN_VALUE);
        order = compare_values(first[column].value, second[column].value) * (sort.is_descending ? -1 : 1);
    }
    for (size_t i = 0; i < definition->key_count && !order; i++)
        order = compare_values(first[i].value, second[i].value);
    return order ? order : compare_numbers((uintptr_t)first, (uintptr_t)second);
}

static uint64_t hash_name(uint64_t hash, const char *name)
{
    return hash_bytes(hash, name, strlen(name) + 1);
}

/* Takes addresses of code by their names and offsets. */
static uint64_t hash_key(uint64_t hash, struct hist_value key, struct hist_namer *namer)
{
    hash = hash_bytes(hash, &key.head.length, sizeof key.head.length);
    if (key.head.kind == HIST_STACK) {
        for (size_t i = 0; i < key.head.length / sizeof(uint64_t); i++)
            hash = hash_name(hash, namer->name(namer, key.head.image, hist_frame(key, i), NAMING_FRAME));
        return hash;
    }
    if (key.head.kind == HIST_TEXT)
        return hash_bytes(hash, key.bytes, key.head.length);
    return key.head.image
               ? hash_name(hash, namer->name(namer, key.head.image, key.number, NAMING_SYMBOL_AND_OFFSET))
               : hash_bytes(hash, &key.number, sizeof key.number);
}

static bool has_several_images(const struct hist_rows *rows)
{
    uint32_t seen = 0;
    for (size_t i = 0; i < rows->rows.count; i++) {
        for (size_t key = 0; key < rows->definition.key_count; key++) {
            uint32_t image = rows->rows.items[i][key].value.head.image;
            if (image && seen && image != seen)
                return true;
            seen = image ? image : seen;
        }
    }
    return false;
}

static void add_row_to(const struct hist_definition *definition, struct hist_cell *sum,
                       const struct hist_cell *row)
{
    size_t at = definition->key_count;
    for (size_t i = 0; i <= definition->value_count; i++, at++)
        sum[at].value.number += row[at].value.number;
    for (size_t i = 0; i < definition->action_count; i++) {
        size_t count = hist_cells_of_action(&definition->actions[i]);
        if (count && compare_values(row[at].value, sum[at].value) > 0)
            memcpy(sum + at, row + at, count * sizeof *row);
        at += count;
    }
}

struct hashed_row {
    uint64_t hash;
    struct hist_cell *row;
};

static int compare_hashed_rows(const void *a, const void *b)
{
    const struct hashed_row *first = a;
    const struct hashed_row *second = b;
    return first->hash != second->hash ? compare_numbers(first->hash, second->hash)
                                       : compare_numbers((uintptr_t)first->row, (uintptr_t)second->row);
}

static void join_same_code(struct hist_rows *rows, struct hist_namer *namer)
{
    size_t count = rows->rows.count;
    AUTO_FREE struct hashed_row *hashed = allocate_zeroed(count, sizeof *hashed);
    for (size_t i = 0; i < count; i++) {
        hashed[i] = (struct hashed_row){HASH_SEED, rows->rows.items[i]};
        for (size_t key = 0; key < rows->definition.key_count; key++)
            hashed[i].hash = hash_key(hashed[i].hash, hashed[i].row[key].value, namer);
    }
    qsort(hashed, count, sizeof *hashed, compare_hashed_rows);
    rows->rows.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (i && hashed[i].hash == hashed[i - 1].hash)
            add_row_to(&rows->definition, rows->rows.items[rows->rows.count - 1], hashed[i].row);
        else
            rows->rows.items[rows->rows.count++] = hashed[i].row;
    }
}

void hist_rows_sort(struct hist_rows *rows, struct hist_namer *namer)
{
    if (has_several_images(rows))
        join_same_code(rows, namer);
    if (rows->rows.count)
        qsort_r(rows->rows.items, rows->rows.count, sizeof *rows->rows.items, compare_rows,
                &rows->definition);
}
