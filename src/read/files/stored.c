#include "read/files/stored.h"

#include <string.h>

#define VARINT_MAX_BYTES 5

bool stored_next(struct column_decoder *columns, uint64_t *run_start, struct stored_record *record)
{
    if (!cursor_left(&columns->ops))
        return false;
    uint32_t op = columns_next_op(columns);
    *record = (struct stored_record){.kind = RECORD_EXIT};
    if (op >= OP_FIRST_ENTRY) {
        record->kind = RECORD_ENTRY;
        record->word = (columns_function(columns, op) & FUNCTION_ID_MASK) |
                       (columns_is_untimed(columns, op) ? RECORD_UNTIMED : 0);
    } else if (op == OP_WIDE) {
        struct wide_record wide;
        cursor_read(&columns->payloads, sizeof wide, &wide);
        *record = (struct stored_record){RECORD_WIDE, wide.function_and_type, .value = wide.value};
    } else if (op == OP_SIZED) {
        struct sized_record sized;
        cursor_read(&columns->payloads, sizeof sized, &sized);
        *record = (struct stored_record){RECORD_SIZED, sized.type, .value = sized.payload_bytes,
                                         .fields = cursor_take(&columns->payloads, sized.payload_bytes)};
        struct sync_payload sync;
        if (record->fields && stored_read_sync(record, &sync))
            *run_start = sync.time;
    }
    record->time = time_in_run(*run_start, columns->low_time);
    return !columns_have_failed(columns);
}

void piece_builder_deinit(struct piece_builder *builder)
{
    free(builder->ops.items);
    free(builder->steps.items);
    free(builder->payloads.items);
}

static void add_payload(struct piece_builder *builder, const void *bytes, size_t size)
{
    ARRAY_APPEND(builder->payloads, bytes, size);
}

void piece_add(struct piece_builder *builder, const struct stored_record *record)
{
    uint32_t op = OP_EXIT;
    if (record->kind == RECORD_ENTRY) {
        op = op_of_entry(record->word);
    } else if (record->kind == RECORD_WIDE) {
        op = OP_WIDE;
        add_payload(builder, &(struct wide_record){record->word, record->value}, sizeof(struct wide_record));
    } else if (record->kind == RECORD_SIZED) {
        op = OP_SIZED;
        add_payload(builder, &(struct sized_record){(uint16_t)record->word, (uint16_t)record->value},
                    sizeof(struct sized_record));
        add_payload(builder, record->fields, record->value);
    }
    size_t op_at = max_u64(builder->ops.count, sizeof(struct column_sizes));
    ARRAY_RESERVE(builder->ops, op_at + VARINT_MAX_BYTES);
    builder->ops.count = (size_t)(varint_put(builder->ops.items + op_at, op) - builder->ops.items);
    ARRAY_RESERVE(builder->steps, builder->steps.count + VARINT_MAX_BYTES);
    uint32_t step = ((uint32_t)record->time - builder->last_time) & RECORD_TIME_MASK;
    builder->steps.count =
        (size_t)(varint_put(builder->steps.items + builder->steps.count, step) - builder->steps.items);
    builder->last_time = (uint32_t)record->time;
    builder->records += stored_is_counted(record);
    builder->ends_with_values = stored_is_values(record);
}

struct stream_piece piece_finish(struct piece_builder *builder, uint64_t first_record)
{
    builder->ops.count = max_u64(builder->ops.count, sizeof(struct column_sizes));
    struct column_sizes sizes = {(uint32_t)(builder->ops.count - sizeof sizes),
                                 (uint32_t)builder->steps.count, true};
    ARRAY_RESERVE(builder->ops, piece_bytes(builder));
    memcpy(builder->ops.items, &sizes, sizeof sizes);
    ARRAY_APPEND(builder->ops, builder->steps.items, builder->steps.count);
    ARRAY_APPEND(builder->ops, builder->payloads.items, builder->payloads.count);
    struct stream_piece piece = {.first_record = first_record,
                                 .records = builder->records,
                                 .size = (uint32_t)builder->ops.count,
                                 .columns = builder->ops.items};
    builder->ops.count = builder->steps.count = builder->payloads.count = 0;
    builder->last_time = builder->records = 0;
    builder->ends_with_values = false;
    return piece;
}
