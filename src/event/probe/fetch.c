#include "event/probe/fetch.h"

#include "arch/decoder.h"

#include <stdio.h>

void fetches_lay_out(struct fetch *fetches, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fetches[i].offset =
            (uint16_t)round_up(fetches_fixed_bytes(fetches, i),
                               fetch_is_dynamic(&fetches[i]) ? sizeof(uint32_t) : fetches[i].size);
}

size_t fetches_fixed_bytes(const struct fetch *fetches, size_t count)
{
    return count ? fetches[count - 1].offset + fetch_field_bytes(&fetches[count - 1]) : sizeof(uint32_t);
}

struct span fetch_name(const struct fetch *fetches, size_t index, char room[FETCH_NAME_BYTES])
{
    struct span name = fetches[index].name;
    if (!name.length)
        return (struct span){room, (size_t)snprintf(room, FETCH_NAME_BYTES, "arg%zu", index + 1)};
    size_t length = 0;
    for (size_t at = 0; at < name.length; at++)
        if (name.start[at] != '-')
            room[length++] = (char)(name.start[at] == '.' || name.start[at] == '>' ? '_' : name.start[at]);
    return (struct span){room, length};
}

bool fetch_path_rebase(struct fetch_path *path, const struct fetch_path *place)
{
    struct fetch_path joined = *place;
    if (place->step_count + path->step_count > FETCH_MAX_STEPS || (path->shift && place->step_count) ||
        path->shift + place->shift >= 64)
        return false;
    for (size_t step = 0; step < path->step_count; step++)
        joined.offsets[joined.step_count++] = path->offsets[step];
    joined.shift += path->shift;
    /* The place's width is that of the argument, and says nothing of what the argument points to. */
    if (path->step_count || (path->bytes && (!place->bytes || path->bytes < place->bytes))) {
        joined.bytes = path->bytes;
        joined.is_signed = path->is_signed;
    }
    *path = joined;
    return true;
}

static uint32_t path_reads_at_entry(const struct fetch_path *path, bool is_return)
{
    static const uint8_t arguments[ARGUMENT_REGISTER_COUNT] = {ARGUMENT_REGISTERS};
    if (is_return && !fetch_path_is_of_argument(path))
        return 0;
    uint32_t memory = !is_return && path->step_count ? CHANGES_MEMORY : 0;
    switch (path->source) {
    case FETCH_REGISTER:
        return memory | (1U << path->number & ~(1U << DWARF_STACK_POINTER | 1U << DWARF_PROGRAM_COUNTER));
    case FETCH_ARGUMENT:
        return memory | 1U << arguments[path->number];
    case FETCH_VECTOR:
    case FETCH_REAL_ARGUMENT:
        return CHANGES_VECTORS;
    case FETCH_STACK_ARGUMENT:
        return CHANGES_MEMORY;
    default:
        return memory;
    }
}

uint32_t fetch_reads_at_entry(const struct fetch *fetch, bool is_return)
{
    const struct fetch_path factor = {.source = FETCH_ARGUMENT, .number = fetch->count_factor - 1};
    return path_reads_at_entry(&fetch->value, is_return) | path_reads_at_entry(&fetch->count, is_return) |
           (fetch->count_factor ? path_reads_at_entry(&factor, is_return) : 0);
}
