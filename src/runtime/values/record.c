#include "runtime/values/record.h"

#include "arch/vectors.h"
#include "base/pages.h"
#include "ring/encode.h"
#include "runtime/fetch/fetch.h"
#include "runtime/hooks/stubs.h"
#include "runtime/values/plans.h"
#include "runtime/values/state.h"

#include <string.h>

#define HEAD_WORDS 2

/* Only the pages that are used take memory. */
#define KEPT_BYTES (sizeof(struct kept_values) * SHADOW_STACK_COUNT * SHADOW_STACK_FRAMES)

bool values_prepare_keeping(void)
{
    if (!values_state.kept)
        STORE_RELEASE(values_state.kept, pages_create(KEPT_BYTES));
    return values_state.kept;
}

static uint32_t *finish(uint32_t *record, uint16_t type, uint32_t *end)
{
    encode_sized(record, 0, type, (size_t)(end - record - HEAD_WORDS) * sizeof *end);
    return end;
}

/* This follows the assembly hooks, so `record` needs room for a word after its end. */
static uint32_t *put_registers(uint32_t *record, const struct value_plan *plan,
                               const struct hooked_call *call)
{
    uint64_t vectors[VECTOR_ARGUMENT_COUNT];
    vectors_read_arguments(vectors);
    char *bytes = (char *)record;
    record[HEAD_WORDS] = plan->gaps;
    memcpy(bytes + plan->caller_place, &(uint64_t){stub_look_behind(arch_return_address(call))},
           sizeof(uint64_t));
    for (unsigned i = 0; i < ARGUMENT_REGISTER_COUNT; i++)
        memcpy(bytes + plan->word_places[i], &(uint64_t){arch_entry_argument(call, i)}, sizeof(uint64_t));
    for (unsigned i = 0; i < VECTOR_ARGUMENT_COUNT; i++)
        memcpy(bytes + plan->vector_places[i], &vectors[i], sizeof *vectors);
    return finish(record, plan->sized.type, record + WORDS_IN(plan->bytes));
}

/*
 * A fetch takes from tens of nanoseconds to microseconds, so it is timed for a profile to take that out. A
 * profile does not under a threshold, and each reading of the clock "counter" would leave a hole in its
 * count.
 */
static uint64_t time_for_cost(const struct thread *thread)
{
    const struct buffer_mapping *mapping = thread->writers[thread->mode.instance].buffer_mapping;
    return mapping && mapping->buffer.place.clock.source != TICKS_COUNTER && !LOAD(runtime.thresh_ticks)
               ? writer_now(thread, thread->mode.instance)
               : 0;
}

static uint32_t *put_fetched(uint32_t *record, const struct planned_list *list,
                             const struct fetch_inputs *inputs, uint64_t caller)
{
    _Alignas(uint64_t) char fetched[FTRAIL_COMMON_BYTES + VALUE_LIST_MAX_BYTES + FETCH_SPARE_BYTES];
    uint64_t began = time_for_cost(inputs->thread);
    size_t size =
        fetch_values(inputs, list->fetches, list->count, fetched, FTRAIL_COMMON_BYTES, VALUE_LIST_MAX_BYTES);
    memset(fetched + size, 0, sizeof *record);
    uint32_t *out = record + HEAD_WORDS;
    *out++ =
        began ? (uint32_t)min_u64(excess_over(time_for_cost(inputs->thread), began), FETCH_MOST_TICKS) : 0;
    if (list->gaps)
        *out++ = list->gaps;
    if (list->type & VALUES_HAVE_CALLER)
        out = encode_bytes(out, &caller, sizeof caller);
    size = round_up(size - FTRAIL_COMMON_BYTES, sizeof *out);
    return finish(record, list->type, encode_bytes(out, fetched + FTRAIL_COMMON_BYTES, size));
}

static __attribute__((noinline)) uint32_t *put_arguments(uint32_t *record, const struct thread *thread,
                                                         const struct value_plan *plan,
                                                         const struct hooked_call *call)
{
    if (!plan->arguments.fetches)
        return plan->bytes ? put_registers(record, plan, call) : record;
    /* A string is most often a constant of the caller's, whose module is as sure to stay loaded as the
     * callee's. */
    uintptr_t caller = stub_look_behind(arch_return_address(call));
    struct fetch_inputs inputs;
    fetch_inputs_at_entry(&inputs, thread, call, caller);
    return put_fetched(record, &plan->arguments, &inputs, caller);
}

static __attribute__((noinline)) uint32_t *put_result(uint32_t *record, const struct thread *thread,
                                                      const struct frame *frame,
                                                      const struct hooked_call *call)
{
    uint8_t where = frame->inference & FRAME_RESULT_MASK;
    if (where == FRAME_RESULT_IS_FETCHED) {
        const struct value_plan *plan = plan_of_result(frame->function);
        struct fetch_inputs inputs;
        fetch_inputs_at_return(&inputs, thread, call, NULL);
        return plan ? put_fetched(record, &plan->result, &inputs, 0) : record;
    }
    uint64_t vectors[VECTOR_ARGUMENT_COUNT];
    vectors_read_arguments(vectors);
    uint64_t value = where & FRAME_RESULT_IN_VECTOR ? *vectors : arch_exit_register(call, RESULT_REGISTER);
    value = where & FRAME_RESULT_IS_NARROW ? (uint32_t)value : value;
    return finish(record, SIZED_VALUES | VALUES_OF_RESULT | where >> FRAME_RESULT_SHIFT,
                  encode_bytes(record + HEAD_WORDS, &value, sizeof value));
}

uint64_t values_put_with_arguments(struct thread *thread, const struct value_plan *plan,
                                   const struct hooked_call *call, struct pending_record pending)
{
    uint32_t words[WORDS_IN(VALUES_MAX_BYTES + RECORD_WIDE_BYTES)];
    pending.value_words = (uint32_t)(put_arguments(words, thread, plan, call) - words);
    pending.values = words;
    return writer_put(thread, thread->mode.instance, &pending);
}

struct kept_values *values_place_for(const struct frame *frame)
{
    struct kept_values *kept = LOAD_ACQUIRE(values_state.kept);
    size_t index = shadow_stack_index(frame);
    if (!kept || index >= SHADOW_STACK_COUNT)
        return NULL;
    return &kept[index * SHADOW_STACK_FRAMES + (size_t)(frame - runtime.trail.shadow_stacks[index].frames)];
}

void values_keep(struct thread *thread, const struct value_plan *plan, const struct hooked_call *call,
                 struct frame *frame)
{
    struct kept_values *kept = values_place_for(frame);
    if (!kept)
        return;
    thread->kept_values = values_place_for(thread_frames(thread));
    bool has_any = put_arguments(kept->words, thread, plan, call) != kept->words;
    frame->entered = writer_now(thread, thread->mode.instance);
    kept->entered = has_any ? frame->entered : 0;
}

static struct sized_record sized_of(const struct kept_values *kept)
{
    struct sized_record sized;
    memcpy(&sized, &kept->words[1], sizeof sized);
    return sized;
}

const struct kept_values *values_kept_for(const struct frame *frame)
{
    const struct kept_values *kept = frame->flags & FRAME_UNANNOUNCED ? values_place_for(frame) : NULL;
    return kept && kept->entered == frame->entered && sized_of(kept).type ? kept : NULL;
}

size_t values_kept_bytes(const struct kept_values *kept)
{
    return min_u64(offsetof(struct kept_values, words[HEAD_WORDS]) + sized_of(kept).payload_bytes,
                   sizeof *kept);
}

void values_put_end(struct thread *thread, const struct frame *frame, const struct hooked_call *returned,
                    struct pending_record pending)
{
    uint32_t words[WORDS_IN(2 * VALUES_MAX_BYTES + RECORD_WIDE_BYTES)];
    uint32_t *end = words;
    const struct kept_values *kept = values_kept_for(frame);
    if (kept)
        end = encode_bytes(end, kept->words, values_kept_bytes(kept) - offsetof(struct kept_values, words));
    if (returned && (frame->inference & FRAME_RESULT_MASK))
        end = put_result(end, thread, frame, returned);
    pending.value_words = (uint32_t)(end - words);
    pending.values = words;
    writer_put(thread, thread->mode.instance, &pending);
}
