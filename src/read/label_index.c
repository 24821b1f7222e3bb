#include "read/label_index.h"

void label_index_init(struct label_index *index, const struct symbols *symbols)
{
    *index = (struct label_index){symbols, .next = allocate_zeroed(symbols->id_limit, sizeof *index->next)};
    for (uint32_t id = symbols->id_limit; id-- > 1;) {
        if (!symbols->labels[id].text)
            continue;
        uint32_t number = name_table_number(&index->labels, span_of(symbols->labels[id].text));
        uint32_t *first = ARRAY_AT(index->first, number);
        index->next[id] = *first;
        *first = id;
    }
}

void label_index_deinit(struct label_index *index)
{
    name_table_deinit(&index->labels);
    free(index->first.items);
    free(index->next);
}

uint32_t label_index_first(struct label_index *index, const char *label)
{
    uint32_t number = name_table_number(&index->labels, span_of(label));
    return *ARRAY_AT(index->first, number);
}
