#include "read/call_values.h"

#include "read/calls.h"

#include <string.h>

/* The parts of a record of values. */
struct value_parts {
    uint16_t type;
    uint32_t gaps;
    uint64_t return_address;
    struct cursor rest;
};

ALWAYS_INLINE struct value_parts parts_of(const uint8_t *record)
{
    struct sized_record sized = value_record_head(record);
    struct value_parts parts = {sized.type, .rest = cursor_over(record + sizeof sized, sized.payload_bytes)};
    if (sized.type & VALUES_WERE_FETCHED)
        cursor_take(&parts.rest, sizeof(uint32_t));
    if (sized.type & VALUES_HAVE_GAPS)
        parts.gaps = cursor_u32(&parts.rest);
    if (sized.type & VALUES_HAVE_CALLER)
        cursor_read(&parts.rest, sizeof parts.return_address, &parts.return_address);
    return parts;
}

struct call_values call_values_of(const struct event *event)
{
    if (!(event->flags & EVENT_HAS_VALUES))
        return (struct call_values){0};
    const struct thread_state *thread = thread_of(event);
    struct call_values values = {event->function, .records = thread->shown};
    if (thread->shown_arguments_at)
        values.records.arguments = thread->stack.arguments.items + thread->shown_arguments_at - 1;
    if (values.records.arguments)
        values.return_address = parts_of(values.records.arguments).return_address;
    return values;
}

static const uint8_t *copy_record(uint8_t **room, const uint8_t *record)
{
    size_t size = value_record_bytes(record);
    *room += size;
    return record ? memcpy(*room - size, record, size) : NULL;
}

struct call_values *call_values_copy(const struct call_values *values)
{
    struct call_values *copy = allocate_zeroed(sizeof *copy + value_record_bytes(values->records.arguments) +
                                                   value_record_bytes(values->records.result),
                                               1);
    uint8_t *room = (uint8_t *)(copy + 1);
    *copy = *values;
    copy->records.arguments = copy_record(&room, values->records.arguments);
    copy->records.result = copy_record(&room, values->records.result);
    return copy;
}

static void expand_registers(struct decoded_values *decoded, const uint8_t *registers)
{
    const struct value_decoder *decoder = decoded->decoder;
    uint8_t *values = decoded->bytes + FTRAIL_COMMON_BYTES;
    size_t size = sizeof(uint32_t);
    memset(values, 0, size);
    for (const struct fetch *fetch = decoder->fetches; fetch < decoder->fetches + decoder->count; fetch++) {
        unsigned index = decoder->registers[fetch - decoder->fetches];
        uint64_t word = index < VALUE_REGISTERS
                            ? integer_at(registers + decoder->places[index], decoder->widths[index], false)
                            : 0;
        /* The fields are in order, so the next one overwrites the bytes that are too many. */
        word = fetch_number_of(fetch, word >> fetch->value.shift);
        memcpy(values + fetch->offset, &word, sizeof word);
        size = fetch->offset + fetch_field_bytes(fetch);
    }
    decoded->record = (struct event_record){decoded->bytes, FTRAIL_COMMON_BYTES + size};
}

struct span decoded_stale_fields(const struct decoded_values *decoded, char room[STALE_NAMES_BYTES])
{
    const struct value_decoder *decoder = decoded->decoder;
    return stale_fields_of_record(&decoder->type.format,
                                  span_of(decoder->stale_names ? decoder->stale_names : ""), decoded->record,
                                  room);
}

static bool decode(struct symbols *symbols, uint32_t function, const uint8_t *record,
                   struct decoded_values *decoded)
{
    if (!record)
        return false;
    struct value_parts parts = parts_of(record);
    size_t size = cursor_left(&parts.rest);
    decoded->decoder = signatures_decoder(&symbols->signatures, function, parts.type, parts.gaps);
    if (!decoded->decoder || parts.rest.failed || size < decoded->decoder->least_bytes ||
        size > VALUES_MAX_BYTES)
        return false;
    if (UNLIKELY(parts.gaps) && !(parts.type & VALUES_OF_RESULT) && !symbols->signatures.overwritten)
        symbols->signatures.overwritten = function;
    if (decoded->decoder->is_in_registers) {
        expand_registers(decoded, parts.rest.at);
    } else {
        memcpy(decoded->bytes + FTRAIL_COMMON_BYTES, parts.rest.at, size);
        decoded->record = (struct event_record){decoded->bytes, FTRAIL_COMMON_BYTES + size};
    }
    if (UNLIKELY(decoded->decoder->stale_names) && !symbols->signatures.stale &&
        decoded_stale_fields(decoded, (char[STALE_NAMES_BYTES]){0}).length)
        symbols->signatures.stale = function;
    return true;
}

/* The fields move to where a list without the varied ones has them. Strings stay where they are. */
static bool hide_varied(struct symbols *symbols, const struct call_values *values,
                        struct decoded_values *decoded)
{
    const struct value_decoder *whole = decoded->decoder;
    struct value_decoder *rest = signatures_decoder(&symbols->signatures, values->function,
                                                    whole->record_type, whole->gaps | values->varied);
    if (!rest)
        return false;
    uint8_t *fields = decoded->bytes + FTRAIL_COMMON_BYTES;
    for (size_t i = 0; i < rest->count; i++)
        if (!(values->varied >> i & 1))
            memmove(fields + rest->fetches[i].offset, fields + whole->fetches[i].offset,
                    fetch_field_bytes(&rest->fetches[i]));
    uint32_t faults = (uint32_t)integer_at(fields, sizeof faults, false) & ~values->varied;
    memcpy(fields, &faults, sizeof faults);
    decoded->decoder = rest;
    return true;
}

bool call_decode_arguments(struct symbols *symbols, const struct call_values *values,
                           struct decoded_values *decoded)
{
    return decode(symbols, values->function, values->records.arguments, decoded) &&
           (!values->varied || hide_varied(symbols, values, decoded));
}

bool call_decode_result(struct symbols *symbols, const struct call_values *values,
                        struct decoded_values *decoded)
{
    return decode(symbols, values->function, values->records.result, decoded);
}

static bool records_equal(const uint8_t *a, const uint8_t *b)
{
    return value_record_bytes(a) == value_record_bytes(b) && (!a || memcmp(a, b, value_record_bytes(a)) == 0);
}

static struct span field_of(const struct decoded_values *decoded, const struct fetch *fetch)
{
    return record_field(decoded->record, FTRAIL_COMMON_BYTES + fetch->offset, fetch_field_bytes(fetch),
                        fetch_is_dynamic(fetch));
}

/* A bit for each fetch whose values differ. All are set if the two cannot be compared. */
static uint32_t differences(struct symbols *symbols, uint32_t function, const uint8_t *a, const uint8_t *b)
{
    struct decoded_values first;
    struct decoded_values second;
    if (records_equal(a, b))
        return 0;
    if (!decode(symbols, function, a, &first) || !decode(symbols, function, b, &second) ||
        first.decoder != second.decoder)
        return UINT32_MAX;
    uint32_t differing = (uint32_t)(integer_at(first.bytes + FTRAIL_COMMON_BYTES, sizeof differing, false) ^
                                    integer_at(second.bytes + FTRAIL_COMMON_BYTES, sizeof differing, false));
    for (size_t i = 0; i < first.decoder->count; i++) {
        const struct fetch *fetch = &first.decoder->fetches[i];
        differing |= (uint32_t)!spans_equal(field_of(&first, fetch), field_of(&second, fetch)) << i;
    }
    return differing;
}

void call_values_merge(struct symbols *symbols, struct call_values *values, const struct call_values *other)
{
    values->varied |= other->varied | differences(symbols, values->function, values->records.arguments,
                                                  other->records.arguments);
    if (values->records.result &&
        differences(symbols, values->function, values->records.result, other->records.result))
        values->records.result = NULL;
    if (values->return_address != other->return_address)
        values->return_address = 0;
}

static void visit_decoded(const struct decoded_values *decoded, const char *stale_field,
                          field_callback *visit, void *context)
{
    record_visit_fields(&decoded->decoder->type, decoded->record, visit, context);
    char room[STALE_NAMES_BYTES];
    struct span stale = decoded_stale_fields(decoded, room);
    if (stale.length)
        visit(context, &(struct field_value){stale_field, FIELD_TEXT, .text = stale});
}

void call_visit_arguments(struct symbols *symbols, const struct call_values *values, field_callback *visit,
                          void *context)
{
    struct decoded_values decoded;
    if (call_decode_arguments(symbols, values, &decoded))
        visit_decoded(&decoded, "may_be_stale", visit, context);
}

void call_visit_result(struct symbols *symbols, const struct call_values *values, field_callback *visit,
                       void *context)
{
    struct decoded_values decoded;
    if (call_decode_result(symbols, values, &decoded))
        visit_decoded(&decoded, "retval_may_be_stale", visit, context);
}

void call_values_say_caveats(const struct symbols *symbols, caveat_callback *say)
{
    caveat_say_of_function(
        symbols, symbols->signatures.untyped, "values without debug information",
        "are the whole integer registers that the code is seen to read or to return; build with -g", say);
    caveat_say_of_function(
        symbols, symbols->signatures.overwritten, "some arguments",
        "are not known, since the function changes them before its patch; select it with --args", say);
    caveat_say_of_function(
        symbols, symbols->signatures.stale, "some values",
        "are marked as stale: the function may not read that memory, so its caller need not have "
        "written it",
        say);
}
