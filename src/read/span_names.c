#include "read/span_names.h"

#include "base/name_table.h"
#include "ring/imported.h"

#include <string.h>

static void add_module(struct symbols *symbols, const struct name_table *names)
{
    size_t count = names->names.count;
    size_t size = sizeof(struct catalog_entry) + sizeof(struct catalog_module) +
                  count * sizeof(struct catalog_function) + 1 + sizeof SPAN_MODULE;
    for (size_t i = 0; i < count; i++)
        size += strlen(names->names.items[i]) + 1;
    size = round_up(size, CATALOG_ALIGN);
    struct catalog_entry *entry = allocate_zeroed(size, 1);
    struct catalog_module *module = (struct catalog_module *)(entry + 1);
    struct catalog_function *functions = (struct catalog_function *)(module + 1);
    char *strings = (char *)(functions + count);
    *entry = (struct catalog_entry){(uint32_t)size, CATALOG_MODULE};
    *module = (struct catalog_module){
        .first_function = symbols->id_limit + 1, .function_count = (uint32_t)count, .path = 1};
    char *at = stpcpy(strings + 1, SPAN_MODULE) + 1;
    for (size_t i = 0; i < count; i++) {
        functions[i] = (struct catalog_function){i + 1, 1, (uint32_t)(at - strings), true};
        at = stpcpy(at, names->names.items[i]) + 1;
    }
    symbols_add(symbols, entry, size);
    symbols->catalog_bytes -= size;
}

void symbols_name_spans(struct symbols *symbols)
{
    if (symbols->has_spans)
        return;
    struct name_table names = {0};
    for (size_t i = 0; i < symbols->events.count; i++) {
        struct event_type *type = &symbols->events.items[i];
        if (type->format.head->flags & (EVENT_IS_SPAN | EVENT_IS_MISSED_SPAN))
            type->span_name = symbols->id_limit + 1 + name_table_number(&names, span_of(type->format.name));
    }
    symbols->has_spans = names.names.count;
    if (symbols->has_spans) {
        add_module(symbols, &names);
        symbols_finish(symbols);
    }
    name_table_deinit(&names);
}
