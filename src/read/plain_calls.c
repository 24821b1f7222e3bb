#include "read/plain_calls.h"

#include "read/call_stack.h"

/* The most that take_varint() reads. */
#define VARINT_BYTES 4

/* Times count from the start of the run. */
struct plain_frame {
    uint32_t function;
    uint32_t entered;
    uint32_t overhead_before;
    uint32_t callee_time;
    uint32_t callee_overhead;
};

struct plain_batch {
    const struct calls *replay;
    /* The first frame stands for the call that was innermost before the batch. */
    struct plain_frame frames[PLAIN_MOST_OPEN + 1];
    /* By frame, its record of arguments or NULL. They are set only once the stream has had values. */
    const uint8_t *arguments[PLAIN_MOST_OPEN + 1];
    size_t open;
    uint32_t time;
    uint32_t overhead; /* paid since the batch began */
    size_t count;
    struct plain_call calls[PLAIN_BATCH_CALLS];
};

/* A longer number gives UINT32_MAX, which is neither a step nor an op of a plain call. */
ALWAYS_INLINE uint32_t take_varint(const uint8_t **at)
{
    uint32_t value = *(*at)++;
    if (LIKELY(value < 0x80))
        return value;
#pragma GCC unroll 3
    for (unsigned shift = 7; shift < 7 * VARINT_BYTES; shift += 7) {
        uint32_t byte = *(*at)++;
        value += (byte - 1) << shift;
        if (LIKELY(byte < 0x80))
            return value;
    }
    return UINT32_MAX;
}

/* How many records can surely be decoded with no check of the columns' ends. */
static size_t safe_records(const struct column_decoder *columns)
{
    return min_u64(cursor_left(&columns->ops), cursor_left(&columns->steps)) / VARINT_BYTES;
}

/* The next payload, if it is that of a record of values; else NULL. */
ALWAYS_INLINE const uint8_t *peek_values(struct cursor payloads)
{
    return cursor_left(&payloads) >= sizeof(struct sized_record) &&
                   (value_record_head(payloads.at).type & SIZED_VALUES) &&
                   value_record_bytes(payloads.at) <= cursor_left(&payloads)
               ? payloads.at
               : NULL;
}

/* Charges for the `step` since the last record, as overhead_charge() would. Returns the ticks that it takes.
 */
ALWAYS_INLINE uint32_t pay(int64_t *debt, int64_t charge, uint32_t step, int64_t most_debt)
{
    int64_t owed = *debt + charge;
    /* Each record waits for the last one's debt, so that is worked out in as few steps as can be. */
    int64_t unpaid = *debt + (charge - (int64_t)step * CALL_COST_PARTS);
    int64_t fraction = owed & (CALL_COST_PARTS - 1);
    *debt = unpaid > fraction ? unpaid : fraction;
    if (UNLIKELY(*debt > most_debt))
        *debt = most_debt;
    return (uint32_t)min_u64((uint64_t)owed / CALL_COST_PARTS, step);
}

/* Takes up to `most` records, and returns whether it took them all. Each charges the innermost call. */
ALWAYS_INLINE bool pair(struct plain_batch *batch, size_t most, struct thread_state *thread,
                        struct stream *stream, uint32_t limit, bool has_values)
{
    const struct call_cost cost = thread->costs ? thread->costs[LEVEL_TIMED] : (struct call_cost){0};
    const int64_t most_debt = (int64_t)thread->most_debt;
    const uint64_t run_start = stream->sync.time;
    const uint32_t doubles_ids = stream->columns.doubles_ids;
    const uint8_t *ops = stream->columns.ops.at;
    const uint8_t *steps = stream->columns.steps.at;
    struct plain_frame *top = &batch->frames[batch->open];
    struct plain_call *call = &batch->calls[batch->count];
    int64_t debt = thread->costs ? (int64_t)thread->stack.ledger.debt : 0;
    uint32_t overhead = batch->overhead;
    uint32_t time = batch->time;
    for (; most; most--) {
        const uint8_t *next_step = steps;
        const uint8_t *next_op = ops;
        uint32_t step = take_varint(&next_step);
        uint32_t op = take_varint(&next_op);
        if (UNLIKELY(step > limit - time))
            break;
        /* A record of values is taken together with the next one, or not at all. */
        const uint8_t *values =
            has_values && op == OP_SIZED && most > 1 ? peek_values(stream->columns.payloads) : NULL;
        if (values && !take_varint(&next_step))
            op = take_varint(&next_op);
        uint32_t id = op - OP_FIRST_ENTRY;
        bool is_exit = op == OP_EXIT;
        if (UNLIKELY(is_exit ? top == batch->frames
                             : id > 2 * FUNCTION_ID_MASK || (id & doubles_ids) ||
                                   top == batch->frames + PLAIN_MOST_OPEN))
            break;
        struct values_cost of_values = {0};
        if (values) {
            if (is_exit == !(value_record_head(values).type & VALUES_OF_RESULT) ||
                calls_want_values_of(batch->replay, is_exit ? top->function : id >> doubles_ids))
                break;
            of_values = thread->costs ? cost_of_record(stream->value_costs, values) : of_values;
            stream->columns.payloads.at += value_record_bytes(values);
            most--;
        }
        steps = next_step;
        ops = next_op;
        time += step;
        overhead +=
            pay(&debt, (is_exit ? cost.inside : cost.outside) + (int64_t)of_values.before, step, most_debt);
        debt += (int64_t)of_values.after;
        if (!is_exit) {
            *++top = (struct plain_frame){id >> doubles_ids, time, overhead, 0, 0};
            if (has_values)
                batch->arguments[top - batch->frames] = values;
            continue;
        }
        uint32_t duration = time - top->entered;
        uint32_t within = overhead - top->overhead_before;
        *call++ =
            (struct plain_call){run_start + top->entered,    top->function, duration,
                                duration - top->callee_time, within,        within - top->callee_overhead};
        top--;
        top->callee_time += duration;
        top->callee_overhead += within;
    }
    stream->columns.ops.at = ops;
    stream->columns.steps.at = steps;
    stream->columns.low_time += time - batch->time;
    if (thread->costs)
        thread->stack.ledger.debt = (uint64_t)debt;
    batch->open = (size_t)(top - batch->frames);
    batch->count = (size_t)(call - batch->calls);
    batch->overhead = overhead;
    batch->time = time;
    return !most;
}

/* Adds what the frame has had since its entry, up to the next frame's entry or the end of the batch. */
static void add_frame(const struct plain_batch *batch, size_t index, bool is_charged, uint64_t *self,
                      struct overhead_account *account)
{
    const struct plain_frame *frame = &batch->frames[index];
    bool is_last = index == batch->open;
    *self += (is_last ? batch->time : frame[1].entered) - frame->entered - frame->callee_time;
    account->own += (is_last ? batch->overhead : frame[1].overhead_before) - frame->overhead_before -
                    frame->callee_overhead;
    account->charged_self = is_charged ? *self : account->charged_self;
}

static void hand_over(const struct plain_batch *batch, struct calls *calls, struct thread_state *thread,
                      const struct stream *stream)
{
    uint64_t run_start = stream->sync.time;
    struct call_stack *stack = &thread->stack;
    struct open_call *outer = innermost(thread);
    add_frame(batch, 0, thread->costs, outer ? &outer->self : &stack->unknown_self,
              outer ? &outer->account : &stack->unknown_account);
    for (size_t i = 1; i <= batch->open; i++) {
        const struct plain_frame *frame = &batch->frames[i];
        struct open_call call = {.entry = {run_start + frame->entered, frame->function, stack->depth},
                                 .suspended_before = stack->suspended,
                                 .overhead_before = stack->ledger.total + frame->overhead_before};
        add_frame(batch, i, thread->costs, &call.self, &call.account);
        call.arguments_at = stream->has_had_values ? keep_values(stack, batch->arguments[i]) : 0;
        ARRAY_PUSH(stack->open, call);
        emit(calls, thread, call.entry.time,
             &(struct event){.kind = EVENT_ENTRY,
                             .depth = stack->depth++,
                             .function = frame->function,
                             .time = call.entry.time});
    }
    stack->ledger.total += batch->overhead;
    stack->last_time = run_start + batch->time;
}

void plain_calls_take(struct calls *calls, struct thread_state *thread, struct stream *stream)
{
    uint64_t run_start = stream->sync.time;
    pass_time(calls, thread, stream->head.time);
    struct values_cost of_values = cost_of_head(thread, stream);
    thread->stack.ledger.debt += of_values.before;
    if (thread->costs)
        charge_caller(thread, &(struct event){0});
    thread->stack.ledger.debt += of_values.after;
    struct plain_batch batch;
    batch.replay = calls;
    batch.arguments[1] = stream->head.has_values ? stream->values.arguments : NULL;
    batch.time = (uint32_t)(stream->head.time - run_start);
    batch.frames[0] = (struct plain_frame){.entered = batch.time};
    batch.frames[1] = (struct plain_frame){.function = stream->head.function, .entered = batch.time};
    batch.open = 1;
    batch.count = batch.overhead = 0;

    uint32_t limit =
        (uint32_t)max_u64(min_u64(excess_over(calls->horizon, run_start), RECORD_TIME_MASK), batch.time);
    for (size_t most; (most = min_u64(safe_records(&stream->columns), PLAIN_BATCH_CALLS - batch.count));)
        if (!(stream->has_had_values ? pair(&batch, most, thread, stream, limit, true)
                                     : pair(&batch, most, thread, stream, limit, false)))
            break;
    hand_over(&batch, calls, thread, stream);
    calls->sink->take_plain(calls->sink, thread, batch.calls, batch.count);
    stream_advance(stream);
}
