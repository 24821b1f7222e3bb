/* Finds the functions behind a label. Several may have one, as overloads do. Only labels that exist count. */
#pragma once

#include "read/symbols.h"

struct label_index {
    const struct symbols *symbols;
    struct name_table labels;
    ARRAY(uint32_t) first; /* by a label's number */
    uint32_t *next;        /* by function id; 0 after the last */
};

void label_index_init(struct label_index *index, const struct symbols *symbols);
void label_index_deinit(struct label_index *index);

/* Returns the first function with this label, or 0 if there is none. */
uint32_t label_index_first(struct label_index *index, const char *label);
