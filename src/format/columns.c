#include "format/columns.h"

#include <errno.h>
#include <string.h>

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
        return (struct record_counts){.events = sized.type != SIZED_SYNC};
    }
    struct wide_record wide;
    cursor_read(records, sizeof wide, &wide);
    uint32_t type = wide_type_of(wide);
    return (struct record_counts){.calls = type == WIDE_CALLER || type == WIDE_SLOW_CALL ||
                                           type == WIDE_ENTRY_ONLY};
}

size_t columns_encode(struct column_encoder *encoder, const uint8_t *records, size_t size,
                      struct record_counts *counts)
{
    uint8_t *first_op = encoder->out + sizeof(struct column_sizes);
    uint8_t *op = first_op;
    uint8_t *step = encoder->steps;
    uint8_t *payload = encoder->payloads;
    uint32_t last_time = 0;
    struct record_counts total = {0};

    /* This loop sets the recorder's pace, so the two common records do without a cursor. */
    const uint8_t *end = records + (size & ~(sizeof(uint32_t) - 1));
    for (const uint8_t *at = records; at < end;) {
        uint32_t head = word_at(at);
        uint32_t kind = head & RECORD_KIND_MASK;
        if (kind == RECORD_EXIT) {
            *op++ = OP_EXIT;
            at += RECORD_EXIT_BYTES;
        } else if (LIKELY(kind == RECORD_ENTRY && at + RECORD_ENTRY_BYTES <= end)) {
            op = varint_put(op, op_of_entry(word_at(at + sizeof head)));
            at += RECORD_ENTRY_BYTES;
            total.calls++;
        } else {
            at += sizeof head;
            struct cursor rest = {.at = at, .end = end};
            struct record_counts added = skip_payload(&rest, kind);
            if (rest.failed)
                break;
            *op++ = kind == RECORD_WIDE ? OP_WIDE : OP_SIZED;
            for (; at < rest.at; at += sizeof head)
                payload = mempcpy(payload, at, sizeof head);
            total.calls += added.calls;
            total.events += added.events;
        }
        uint32_t time = head >> RECORD_KIND_BITS;
        step = varint_put(step, (time - last_time) & RECORD_TIME_MASK);
        last_time = time;
    }

    struct column_sizes sizes = {(uint32_t)(op - first_op), (uint32_t)(step - encoder->steps), true};
    memcpy(encoder->out, &sizes, sizeof sizes);
    uint8_t *last = mempcpy(op, encoder->steps, sizes.steps);
    last = mempcpy(last, encoder->payloads, (size_t)(payload - encoder->payloads));
    *counts = total;
    return (size_t)(last - encoder->out);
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
