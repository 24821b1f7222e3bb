/*
 * The control thread reads the rings as any reader would, so the hooks do no work for it. One round reads a
 * sub-buffer or two, which hold some thousands of calls. A function that matters to the cost is among them.
 */
#include "runtime/levels/sample.h"

#include "base/cursor.h"
#include "runtime/core/process.h"
#include "runtime/core/runtime.h"
#include "runtime/levels/steps.h"

/* A round ends after this many calls of the process, or this many pieces of any process's. */
#define ENOUGH_CALLS 2000
#define MOST_PIECES 16

static struct levels_state *const state = &levels_state;

struct call_sampler {
    struct sample_size size;
    struct tick_rate rate;
    uint32_t costs[LEVEL_COUNTED];
    bool is_new; /* no earlier round has seen the current record */

    /* Of the current run. */
    bool is_own;
    uint32_t depth; /* of the calls that it has entered */
    uint32_t calls;
    uint32_t cost;
};

static void note_caller(struct call_facts *facts, uint32_t number, uint32_t caller)
{
    /* A run starts within calls that it does not name. Only a loop in one of them shows it to be a caller. */
    if (!caller && facts->orphaned_in != state->runs_sampled)
        facts->orphaned_in = state->runs_sampled;
    else if (caller != number)
        facts->caller = caller && (!facts->caller || facts->caller == caller) ? caller : MANY_CALLERS;
}

static uint32_t take_call(struct call_sampler *sampler, uint32_t function)
{
    uint32_t number = steps_number(function);
    state->facts[number].sampled_calls += sampler->is_new;
    sampler->size.calls += sampler->is_new;
    return number;
}

static void take_entry(struct call_sampler *sampler, uint32_t head, uint32_t word)
{
    struct sampled_call *open = state->tables->open;
    uint32_t number = take_call(sampler, word & FUNCTION_ID_MASK);
    if (sampler->depth == SHADOW_STACK_FRAMES)
        sampler->depth = 0;
    note_caller(&state->facts[number], number, sampler->depth ? open[sampler->depth - 1].facts : 0);
    bool is_untimed = word & RECORD_UNTIMED;
    sampler->calls++;
    sampler->cost += sampler->costs[is_untimed ? LEVEL_UNTIMED : LEVEL_TIMED];
    open[sampler->depth++] = (struct sampled_call){number, head, sampler->calls, sampler->cost, is_untimed};
}

static void take_duration(struct call_sampler *sampler, struct sampled_call call, uint64_t ticks)
{
    if (call.is_untimed || !sampler->is_new)
        return;
    /* About half of a call's own cost lies between its two timestamps. */
    uint64_t hooks_ns = (sampler->cost - call.cost_before + sampler->costs[LEVEL_TIMED] / 2) / COST_PER_NS;
    uint64_t ns = excess_over(ticks_to_ns(sampler->rate, ticks), hooks_ns);
    struct call_facts *facts = &state->facts[call.facts];
    timed_calls_add(&facts->sampled, (struct timed_calls){ns, ns, 1});
    facts->sampled_nested += sampler->calls - call.calls_before;
    sampler->size.timed_calls++;
}

static void take_exit(struct call_sampler *sampler, uint32_t head)
{
    if (!sampler->depth)
        return;
    struct sampled_call call = state->tables->open[--sampler->depth];
    take_duration(sampler, call,
                  ((head >> RECORD_KIND_BITS) - (call.head >> RECORD_KIND_BITS)) & RECORD_TIME_MASK);
}

static void take_wide(struct call_sampler *sampler, uint32_t head, struct wide_record wide)
{
    uint32_t type = wide_type_of(wide);
    uint32_t function = wide.function_and_type & FUNCTION_ID_MASK;
    if (type == WIDE_CALLER || type == WIDE_ENTRY_ONLY) {
        take_call(sampler, function);
    } else if (type == WIDE_DEEP_EXIT) {
        take_exit(sampler, head);
    } else if (type == WIDE_EXIT || type == WIDE_ABANDONED || type == WIDE_INFERRED) {
        /* Without its entry, the call contains at least all that the run has had so far. */
        struct sampled_call call = {steps_number(function),
                                    .is_untimed = wide.function_and_type & RECORD_UNTIMED};
        if (sampler->depth && state->tables->open[sampler->depth - 1].facts == call.facts)
            call = state->tables->open[--sampler->depth];
        else
            sampler->depth = 0;
        take_duration(sampler, call, span_duration(wide.value));
    }
}

static void take_sized(struct call_sampler *sampler, struct cursor *records)
{
    struct sized_record sized;
    struct sync_payload sync;
    cursor_read(records, sizeof sized, &sized);
    const void *bytes = cursor_take(records, sized.payload_bytes);
    if (!bytes || sized.type != SIZED_SYNC || sized.payload_bytes != sizeof sync)
        return;
    __builtin_memcpy(&sync, bytes, sizeof sync);
    sampler->is_own = sync.pid == process.pid && !(sync.flags & (SYNC_BY_TID | SYNC_NO_CLOCK));
    sampler->depth = sampler->calls = sampler->cost = 0;
    state->runs_sampled++;
}

/* The first `seen` bytes were in an earlier sample, and serve only to find the open calls. */
static void take_piece(struct call_sampler *sampler, const struct ring_piece *piece, uint32_t seen)
{
    struct cursor records = cursor_over(piece->bytes, piece->size);
    sampler->is_own = false;
    while (cursor_left(&records) && !records.failed) {
        sampler->is_new = records.at >= piece->bytes + seen;
        uint32_t head = cursor_u32(&records);
        uint32_t kind = head & RECORD_KIND_MASK;
        struct wide_record wide;
        if (kind == RECORD_ENTRY) {
            uint32_t word = cursor_u32(&records);
            if (sampler->is_own)
                take_entry(sampler, head, word);
        } else if (kind == RECORD_EXIT) {
            take_exit(sampler, head);
        } else if (kind == RECORD_SIZED) {
            take_sized(sampler, &records);
        } else if (cursor_read(&records, sizeof wide, &wide) && sampler->is_own) {
            take_wide(sampler, head, wide);
        }
    }
}

/* Reads the newest full sub-buffer, or else what is new in the current one. Returns whether there was any. */
static bool take_stream(struct call_sampler *sampler, const struct ring *ring, struct sampled_stream *stream)
{
    uint32_t filled = commit_offset(LOAD(ring->cursor->commit));
    uint64_t newest = filled ? ring_newest(ring) : 0;
    if (!newest || (newest == stream->number && filled == stream->filled))
        return false;
    uint64_t number = newest > stream->number && newest > 1 ? newest - 1 : newest;
    uint32_t seen = number == stream->number ? stream->bytes : 0;
    struct ring_reader reader = {.ring = *ring, .finished = number - 1};
    struct ring_piece *piece = &state->tables->piece;
    bool has_piece = ring_read(&reader, number, piece);
    *stream = has_piece && number == newest ? (struct sampled_stream){newest, piece->size, filled}
                                            : (struct sampled_stream){.number = newest};
    if (has_piece)
        take_piece(sampler, piece, seen);
    return has_piece;
}

static void remember_sample(struct call_facts *facts)
{
    if (!facts->sampled.count)
        return;
    uint64_t mean_ns = timed_calls_mean(facts->sampled) + 1;
    facts->mean_ns = facts->mean_ns ? (3 * facts->mean_ns + mean_ns + 2) / 4 : mean_ns;
    /* The most is kept, because callees that have gone down no longer show. */
    facts->nested = (uint32_t)max_u64(facts->nested, facts->sampled_nested / facts->sampled.count);
}

struct sample_size sample_take(void)
{
    FOR_EACH_FACTS(facts)
    {
        facts->sampled_calls = facts->sampled_nested = 0;
        facts->sampled = (struct timed_calls){0};
    }
    const struct buffer_mapping *mapping = runtime_current_buffer(runtime.functions.instance);
    if (!mapping)
        return (struct sample_size){0};
    enum tick_source source = mapping->buffer.place.clock.source;
    struct call_sampler sampler = {.rate =
                                       source == TICKS_CPU ? steady_rate(&runtime.clock, 0) : TICKS_ARE_NS,
                                   .costs = {steps_cost(LEVEL_TIMED), steps_cost(LEVEL_UNTIMED)}};
    uint32_t streams = mapping->buffer.streams;
    for (uint32_t tried = 0, pieces = 0;
         tried < streams && pieces < MOST_PIECES && sampler.size.calls < ENOUGH_CALLS; tried++) {
        uint32_t stream = state->next_stream = (state->next_stream + 1) % streams;
        pieces += take_stream(&sampler, &mapping->items[stream].ring, &state->tables->streams[stream]);
    }
    FOR_EACH_FACTS(facts)
    remember_sample(facts);
    return sampler.size;
}
