#include "event/probe/value_list.h"

unsigned fetch_value_register(const struct fetch *fetch, bool is_result)
{
    const struct fetch_path *path = &fetch->value;
    if (path->step_count || path->index_scale || fetch->item_count || fetch_is_dynamic(fetch))
        return VALUE_REGISTERS;
    if (is_result && path->source == FETCH_REGISTER && path->number == RESULT_REGISTER)
        return 0;
    if (is_result)
        return path->source == FETCH_VECTOR && !path->number ? ARGUMENT_REGISTER_COUNT : VALUE_REGISTERS;
    if (path->source == FETCH_ARGUMENT)
        return path->number;
    return path->source == FETCH_REAL_ARGUMENT ? ARGUMENT_REGISTER_COUNT + path->number : VALUE_REGISTERS;
}

static void find_widths(struct value_list *list, bool is_result)
{
    list->is_in_registers = true;
    for (size_t i = 0; i < VALUE_REGISTERS; i++)
        list->widths[i] = 0;
    for (const struct fetch *fetch = list->fetches; fetch < list->fetches + list->count; fetch++) {
        unsigned index = fetch_value_register(fetch, is_result);
        bool is_narrow = fetch->value.shift + fetch->size * 8U <= 32;
        if (index < VALUE_REGISTERS)
            list->widths[index] = (uint8_t)max_u64(list->widths[index], is_narrow ? 4 : 8);
        else if (fetch->style != FETCH_UNKNOWN)
            list->is_in_registers = false;
    }
    /* A frame has room to name only one register for its result. */
    if (is_result && list->widths[0] && list->widths[ARGUMENT_REGISTER_COUNT])
        list->is_in_registers = false;
}

bool value_list_parse(struct value_list *list, struct span text, bool is_result)
{
    int count = fetches_parse(list->fetches, text, is_result, &(struct probe_failure){0});
    list->count = count < 0 ? 0 : (size_t)count;
    find_widths(list, is_result);
    return count >= 0;
}

void value_list_drop(struct value_list *list, uint32_t gaps, bool is_result)
{
    struct fetch unknown[FETCH_LIMIT];
    if (!gaps || fetches_parse(unknown, span_of(UNKNOWN_VALUE), is_result, &(struct probe_failure){0}) != 1)
        return;
    for (size_t i = 0; i < list->count; i++) {
        unknown->name = list->fetches[i].name;
        if (gaps >> i & 1)
            list->fetches[i] = *unknown;
    }
    fetches_lay_out(list->fetches, list->count);
    find_widths(list, is_result);
}

uint16_t value_list_tag(struct span text)
{
    uint64_t hash = hash_bytes(HASH_SEED, text.start, text.length);
    return (uint16_t)(FIRST_VALUES_TAG + (hash ^ hash >> 32) % (VALUES_TAG_MASK + 1 - FIRST_VALUES_TAG));
}
