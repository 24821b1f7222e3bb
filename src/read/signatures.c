#include "read/signatures.h"

#include "event/probe/format.h"

#include <string.h>

/* A function has a few decoders at most. A damaged file must not get one for each of its records. */
#define MOST_DECODERS 64

bool signatures_add(struct signatures *signatures, struct cursor payload)
{
    struct signature_table table;
    if (!signature_table_open(&table, payload))
        return false;
    ARRAY_PUSH(signatures->tables, table);
    return true;
}

void signatures_deinit(struct signatures *signatures)
{
    for (size_t i = 0; i < signatures->decoders.count; i++) {
        for (struct value_decoder *decoder = signatures->decoders.items[i], *next; decoder; decoder = next) {
            next = decoder->next;
            event_type_deinit(&decoder->type);
            free((void *)decoder->type.format.head);
            free(decoder->fetches);
            free(decoder->stale_names);
            free(decoder);
        }
    }
    free(signatures->decoders.items);
    free(signatures->tables.items);
    id_map_deinit(&signatures->places);
}

/* Whether the result is all in the register that the tag names. */
static bool fits_result_tag(const struct value_list *list, unsigned tag)
{
    uint8_t width = list->widths[tag & RESULT_TAG_VECTOR ? ARGUMENT_REGISTER_COUNT : 0];
    return list->is_in_registers && width == (tag & RESULT_TAG_NARROW ? sizeof(uint32_t) : sizeof(uint64_t));
}

/*
 * A function has several signatures if its debug information appeared during the recording, or in a merged
 * file. If more than one of them could be meant, none is taken.
 */
static bool find_signature(const struct signatures *signatures, uint32_t function, uint16_t record_type,
                           struct value_list *list, uint32_t *flags)
{
    bool is_result = record_type & VALUES_OF_RESULT;
    unsigned tag = record_type & VALUES_TAG_MASK;
    struct span found = {0};
    for (size_t i = 0; i < signatures->tables.count; i++) {
        struct signature signature;
        if (!signature_table_find(&signatures->tables.items[i], function, &signature))
            continue;
        struct span text = is_result ? signature.result : signature.arguments;
        bool fits = tag >= FIRST_VALUES_TAG
                        ? value_list_tag(text) == tag
                        : is_result && value_list_parse(list, text, true) && fits_result_tag(list, tag);
        if (!fits || !text.length)
            continue;
        if (found.length && !spans_equal(found, text))
            return false;
        found = text;
        *flags = signature.flags;
    }
    return found.length && value_list_parse(list, found, is_result);
}

static bool is_plain(const struct fetch *fetch)
{
    for (size_t i = 0; i < fetch->name.length; i++)
        if (!is_word_character(fetch->name.start[i]))
            return false;
    return fetch->name.length && fetch->name.length <= FETCH_NAME_BYTES &&
           (fetch->style <= FETCH_HEXADECIMAL || fetch->style == FETCH_UNKNOWN) &&
           !fetch->enumerators.length && !fetch->may_be_stale;
}

static void add_stale_name(struct value_decoder *decoder, size_t index)
{
    char room[FETCH_NAME_BYTES];
    struct span name = fetch_name(decoder->fetches, index, room);
    AUTO_FREE char *earlier = decoder->stale_names;
    decoder->stale_names =
        string_format("%s%s%.*s", earlier ? earlier : "", earlier ? ", " : "", (int)name.length, name.start);
}

static void fill_decoder(struct value_decoder *decoder, const struct value_list *list)
{
    bool is_result = decoder->record_type & VALUES_OF_RESULT;
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    struct event_format format;
    if (!list->count || fetches_format(list->fetches, list->count, !is_result, buffer, &format) < 0)
        return;
    void *head = memcpy(allocate_zeroed(format.size, 1), format.head, format.size);
    event_format_open(&decoder->type.format, cursor_over(head, format.size));
    decoder->count = list->count;
    decoder->fetches = memcpy(allocate_zeroed(list->count, sizeof *list->fetches), list->fetches,
                              list->count * sizeof *list->fetches);
    decoder->is_plain = decoder->is_in_registers = list->is_in_registers;
    for (size_t i = 0; i < list->count; i++) {
        decoder->is_plain &= is_plain(&list->fetches[i]);
        decoder->registers[i] = (uint8_t)fetch_value_register(&list->fetches[i], is_result);
        if (list->fetches[i].may_be_stale)
            add_stale_name(decoder, i);
    }
    memcpy(decoder->widths, list->widths, sizeof decoder->widths);
    for (size_t i = 0; i < VALUE_REGISTERS; decoder->least_bytes += list->widths[i++])
        decoder->places[i] = (uint8_t)decoder->least_bytes;
    if (!list->is_in_registers)
        decoder->least_bytes = fetches_fixed_bytes(list->fetches, list->count);
}

static struct value_decoder *create_decoder(struct signatures *signatures, uint32_t function,
                                            uint16_t record_type, uint32_t gaps)
{
    struct value_decoder *decoder = allocate_zeroed(1, sizeof *decoder);
    *decoder = (struct value_decoder){.record_type = record_type, .gaps = gaps};
    AUTO_FREE struct value_list *list = allocate_zeroed(1, sizeof *list);
    if (find_signature(signatures, function, record_type, list, &decoder->flags)) {
        value_list_drop(list, gaps, record_type & VALUES_OF_RESULT);
        fill_decoder(decoder, list);
    }
    if (decoder->count && (decoder->flags & SIGNATURE_HAS_NO_TYPES) && !signatures->untyped)
        signatures->untyped = function;
    return decoder;
}

struct value_decoder *signatures_decoder(struct signatures *signatures, uint32_t function,
                                         uint16_t record_type, uint32_t gaps)
{
    record_type &= ~(VALUES_HAVE_CALLER | VALUES_HAVE_GAPS | VALUES_WERE_FETCHED);
    if (!function || !(record_type & VALUES_TAG_MASK))
        return NULL;
    const struct id_map_cell *place = id_map_find(&signatures->places, function);
    if (UNLIKELY(!place)) {
        id_map_add(&signatures->places, function, (uint32_t)signatures->decoders.count);
        ARRAY_PUSH(signatures->decoders, NULL);
        place = id_map_find(&signatures->places, function);
    }
    struct value_decoder **link = &signatures->decoders.items[place->value];
    for (unsigned passed = 0; *link && ((*link)->record_type != record_type || (*link)->gaps != gaps);
         link = &(*link)->next)
        if (++passed == MOST_DECODERS)
            return NULL;
    if (UNLIKELY(!*link))
        *link = create_decoder(signatures, function, record_type, gaps);
    return (*link)->count ? *link : NULL;
}
