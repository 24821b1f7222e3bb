/* A table of figures, in which each row is about one named thing. It can be sorted and cut, and printed for
 * people, as CSV or as JSON. */
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "read/quality.h"
#include "read/symbols.h"
#include "views/output.h"

#define TABLE_MAX_COLUMNS 32

enum column_kind {
    COLUMN_TEXT, /* safe to print */
    /*
     * A program's value, or several, as the graph prints them. It may be long, so people see it even after
     * the first column. In CSV and JSON, a single string has only their own quotes.
     */
    COLUMN_VALUE,
    COLUMN_COUNT,
    COLUMN_TIME,         /* in nanoseconds */
    COLUMN_COUNT_CHANGE, /* these two sort by their size, whatever their sign */
    COLUMN_TIME_CHANGE,
    COLUMN_TIMESTAMP, /* a text that is a number */
    COLUMN_NOTE,      /* a text that people see only if some row has one */
    COLUMN_FRACTION,  /* in millionths. People see a percentage */
    /* A table that has this column is a tree, in which a row's descendants follow it. People see the first
     * column indented. */
    COLUMN_DEPTH,
    COLUMN_PATH, /* in a tree, prints as the first cells of the row's ancestors below the root, and its own */
};

struct column {
    const char *key;   /* for CSV and JSON; NULL to leave it out */
    const char *title; /* for people; NULL to leave it out */
    enum column_kind kind;
};

struct cell {
    char *text;
    int64_t number;
    uint32_t location; /* for a text that names one place in the code: 1 more than its index in `locations` */
    bool is_known;
    struct mark mark;
};

/* A zeroed struct is empty. People see the first column last, since it has the long names. */
struct table {
    struct column columns[TABLE_MAX_COLUMNS];
    size_t column_count;
    ARRAY(struct cell) cells;
    ARRAY(struct location) locations;
};

void table_deinit(struct table *table);

void table_add_columns(struct table *table, const struct column *columns, size_t count);
/* Cells are added from left to right, row by row. */
void table_add_text(struct table *table, const char *text);
/* The same, for a text that stands for just that function or call site, and not for all of its name. */
void table_add_located_text(struct table *table, const char *text, struct location location);
void table_add_number(struct table *table, int64_t number, bool is_known);

/* A number that may not be exact. People then see a sign before it. */
void table_add_figure(struct table *table, int64_t number, bool is_known, struct mark mark);

/* The first adds the columns that give the quality of a row. The second adds their cells, from the worst of
 * `more` and the marks of the row's earlier cells. */
void table_add_quality_columns(struct table *table);
void table_add_quality(struct table *table, struct mark more);

/* Sorts numbers from the largest down, and texts in ascending order. `key` may leave out "_ns". Rows that tie
 * keep their order. In a tree, it sorts each row's children. */
int table_sort(struct table *table, const char *key, struct error *error);
/* Keeps the first `most` of the rows that are wanted. In a tree, so are their ancestors. */
void table_keep(struct table *table, const bool *wanted, size_t most);

size_t table_row_count(const struct table *table);
struct cell *table_row(const struct table *table, size_t row);
/* It is 0 in a table that is not a tree. */
size_t table_depth(const struct table *table, size_t row);
/* Adds a column to a table whose rows are complete. The table must have room for it, and `texts` has one text
 * for each row. Where that is NULL, the cell is not known. */
void table_append_column(struct table *table, struct column column, const char *const *texts);

enum table_style {
    TABLE_FOR_PEOPLE,
    TABLE_CSV,
    TABLE_JSON,
};

void table_print(const struct table *table, enum table_style style, struct output *output);
