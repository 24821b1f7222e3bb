#include "format/columns.h"

#include "format/short_records.h"

#include <errno.h>
#include <string.h>

/* Vectors pay only for a series of short records. Where they find a shorter one than this, they get a rest.
 */
#define WORTHWHILE_BYTES 256
#define REST_BYTES 2048

/* At worst, each word is an exit whose step is one byte longer than itself. */
_Static_assert(SUB_BUFFER_MAX_BYTES / 4 * 5 + SHORT_RECORDS_OVERRUN <= COLUMNS_MAX_BYTES,
               "vectors have room");

static uint32_t word_at(const uint8_t *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* Steps over the payload of a wide or sized record, and says what it counts as. */
ALWAYS_INLINE struct record_counts skip_payload(struct cursor *records, uint32_t kind)
{
    if (kind == RECORD_SIZED) {
        struct sized_record sized;
        cursor_read(records, sizeof sized, &sized);
        cursor_take(records, sized.payload_bytes);
        records->failed |= sized.payload_bytes % sizeof(uint32_t) != 0;
        return (struct record_counts){.events = sized_is_counted(sized.type)};
    }
    struct wide_record wide;
    cursor_read(records, sizeof wide, &wide);
    uint32_t type = wide_type_of(wide);
    return (struct record_counts){.calls = type == WIDE_CALLER || type == WIDE_SLOW_CALL ||
                                           type == WIDE_ENTRY_ONLY};
}

/* For a sized record. */
ALWAYS_INLINE bool is_packable(const uint8_t *record, const uint8_t *end)
{
    const uint8_t *payload = record + sizeof(uint32_t) + sizeof(struct sized_record);
    return payload <= end && packed_takes(word_at(record + sizeof(uint32_t))) &&
           word_at(record + sizeof(uint32_t)) >> 16 <= (size_t)(end - payload);
}

/* Gives the outline the short records in `bytes` bytes, of which `entries` are entries. */
static void outline_short_records(struct outline_builder *outline, size_t bytes, uint32_t entries,
                                  uint32_t last_time)
{
    outline_add_short(outline, entries,
                      (uint32_t)(bytes - (size_t)entries * RECORD_ENTRY_BYTES) / RECORD_EXIT_BYTES,
                      last_time);
}

/* Where the next bytes of the last two columns go. */
struct payload_ends {
    uint8_t *plain;
    uint8_t *packed;
    const uint8_t *plain_at_last_packed;
};

/* `record` must be packable. Returns its size. */
ALWAYS_INLINE size_t pack_values(struct column_encoder *encoder, struct payload_ends *ends,
                                 const uint8_t *record)
{
    uint32_t sized = word_at(record + sizeof(uint32_t));
    if (UNLIKELY(ends->packed == encoder->packed))
        packed_slots_clear(&encoder->slots);
    if (UNLIKELY(ends->plain != ends->plain_at_last_packed))
        ends->packed = packed_put_gap(ends->packed, (size_t)(ends->plain - ends->plain_at_last_packed));
    ends->plain_at_last_packed = ends->plain;
    ends->packed = packed_put(ends->packed, &encoder->slots, sized, record + 2 * sizeof(uint32_t));
    return 2 * sizeof(uint32_t) + (sized >> 16);
}

/* Puts the other columns after the first, and their sizes before it. Returns the size of the whole. */
ALWAYS_INLINE size_t join_columns(struct column_encoder *encoder, struct column_ends ends,
                                  struct payload_ends payloads)
{
    uint32_t op_bytes = (uint32_t)(ends.op - encoder->out - sizeof(struct column_sizes));
    uint32_t packed_bytes = (uint32_t)(payloads.packed - encoder->packed);
    struct column_sizes sizes = {op_bytes | (packed_bytes ? COLUMNS_HAVE_PACKED : 0),
                                 (uint32_t)(ends.step - encoder->steps), true};
    memcpy(encoder->out, &sizes, sizeof sizes);
    uint8_t *last = mempcpy(ends.op, encoder->steps, sizes.steps);
    last = mempcpy(last, encoder->payloads, (size_t)(payloads.plain - encoder->payloads));
    if (packed_bytes)
        last = mempcpy(mempcpy(last, encoder->packed, packed_bytes), &packed_bytes, sizeof packed_bytes);
    return (size_t)(last - encoder->out);
}

size_t columns_encode(struct column_encoder *encoder, const uint8_t *records, size_t size,
                      struct record_counts *counts)
{
    struct column_ends ends = {encoder->out + sizeof(struct column_sizes), encoder->steps, 0, 0};
    struct payload_ends payloads = {encoder->payloads, encoder->packed, encoder->payloads};
    uint32_t events = 0;
    /* Where the latest short records start, and how many calls came before them. */
    const uint8_t *short_from = records;
    uint32_t calls_before = 0;
    if (encoder->outline)
        outline_begin(encoder->outline);

    /* This loop sets the recorder's pace, so the two common records do without a cursor. */
    const uint8_t *end = records + (size & ~(sizeof(uint32_t) - 1));
    size_t next_vectors = 0;
    const uint8_t *at = records;
    while (at < end) {
        uint32_t head = word_at(at);
        uint32_t kind = head & RECORD_KIND_MASK;
        if (UNLIKELY((size_t)(at - records) >= next_vectors) && kind <= RECORD_EXIT) {
            /* The copy lets `ends` stay in registers. */
            struct column_ends copy = ends;
            size_t taken = short_records_encode(&copy, at, (size_t)(end - at));
            ends = copy;
            at += taken;
            next_vectors = (size_t)(at - records) + (taken < WORTHWHILE_BYTES ? REST_BYTES : 0);
            continue;
        }
        if (kind == RECORD_EXIT) {
            *ends.op++ = OP_EXIT;
            at += RECORD_EXIT_BYTES;
        } else if (LIKELY(kind == RECORD_ENTRY && at + RECORD_ENTRY_BYTES <= end)) {
            ends.op = varint_put(ends.op, op_of_entry(word_at(at + sizeof head)));
            at += RECORD_ENTRY_BYTES;
            ends.calls++;
        } else if (kind == RECORD_SIZED && encoder->packs_values && is_packable(at, end)) {
            size_t bytes = pack_values(encoder, &payloads, at);
            *ends.op++ = OP_SIZED;
            /* An outline says nothing of values, so the short records around them count as one series. */
            at += bytes;
            short_from += bytes;
        } else {
            struct cursor rest = {.at = at + sizeof head, .end = end};
            struct record_counts added = skip_payload(&rest, kind);
            if (rest.failed)
                break;
            if (encoder->outline) {
                outline_short_records(encoder->outline, (size_t)(at - short_from), ends.calls - calls_before,
                                      ends.last_time);
                (kind == RECORD_WIDE ? outline_add_wide : outline_add_sized)(
                    encoder->outline, &(struct cursor){.at = at + sizeof head, .end = end},
                    head >> RECORD_KIND_BITS);
            }
            *ends.op++ = kind == RECORD_WIDE ? OP_WIDE : OP_SIZED;
            for (at += sizeof head; at < rest.at; at += sizeof head)
                payloads.plain = mempcpy(payloads.plain, at, sizeof head);
            ends.calls += added.calls;
            events += added.events;
            short_from = at;
            calls_before = ends.calls;
        }
        uint32_t time = head >> RECORD_KIND_BITS;
        ends.step = varint_put(ends.step, (time - ends.last_time) & RECORD_TIME_MASK);
        ends.last_time = time;
    }
    if (encoder->outline)
        outline_short_records(encoder->outline, (size_t)(at - short_from), ends.calls - calls_before,
                              ends.last_time);
    *counts = (struct record_counts){ends.calls, events};
    return join_columns(encoder, ends, payloads);
}

size_t columns_expand(const uint8_t *bytes, size_t size, uint8_t out[COLUMNS_MAX_BYTES])
{
    struct column_sizes sizes;
    if (size < sizeof sizes + sizeof(uint32_t) || size > COLUMNS_MAX_BYTES)
        return 0;
    struct cursor rest = cursor_over(bytes, size - sizeof(uint32_t));
    size_t packed_bytes = word_at(rest.end);
    cursor_read(&rest, sizeof sizes, &sizes);
    sizes.ops &= ~COLUMNS_HAVE_PACKED;
    size_t first_bytes = (size_t)sizes.ops + sizes.steps;
    const uint8_t *first_columns = cursor_take(&rest, first_bytes);
    if (rest.failed || packed_bytes > cursor_left(&rest))
        return 0;
    const uint8_t *end = packed_expand(
        cursor_over(rest.end - packed_bytes, packed_bytes),
        cursor_over(rest.at, cursor_left(&rest) - packed_bytes),
        mempcpy(mempcpy(out, &sizes, sizeof sizes), first_columns, first_bytes), out + COLUMNS_MAX_BYTES);
    return end ? (size_t)(end - out) : 0;
}

int columns_open(struct column_decoder *decoder, const uint8_t *bytes, size_t size)
{
    *decoder = (struct column_decoder){0};
    struct cursor all = cursor_over(bytes, size);
    struct column_sizes sizes;
    cursor_read(&all, sizeof sizes, &sizes);
    const uint8_t *ops = cursor_take(&all, sizes.ops);
    const uint8_t *steps = cursor_take(&all, sizes.steps);
    if (all.failed)
        return -EBADMSG;
    *decoder = (struct column_decoder){cursor_over(ops, sizes.ops), cursor_over(steps, sizes.steps), all, 0,
                                       sizes.doubles_ids};
    return 0;
}

size_t record_size_at(const struct cursor *records)
{
    struct cursor rest = *records;
    uint32_t kind = cursor_u32(&rest) & RECORD_KIND_MASK;
    if (kind == RECORD_ENTRY)
        cursor_u32(&rest);
    else if (kind != RECORD_EXIT)
        skip_payload(&rest, kind);
    return (size_t)(rest.at - records->at);
}
