/*
 * A parked stack is a chain of blocks: a head, and then its frames. Its ticket is the head's index. A hash
 * table finds tickets by the granule of memory in which the stack was left. Nothing here takes a lock: the
 * thread whose compare-exchange turns a table word into 0 owns that word's ticket.
 *
 * No hook sees a program free a suspended coroutine. Its calls stay here until its memory is used as a stack
 * again, and then end as abandoned.
 */
#include "runtime/coroutine/parking.h"

#include "arch/vectors.h"
#include "base/pages.h"
#include "runtime/core/confinement.h"
#include "runtime/coroutine/state.h"
#include "runtime/events/probe_fetch.h"
#include "runtime/hooks/writer.h"
#include "runtime/values/record.h"

#include <errno.h>
#include <string.h>

#define TICKET_BITS 19
#define BLOCK_COUNT (1U << TICKET_BITS)
#define BLOCK_BYTES 120
#define BUCKET_BITS 16
#define BUCKET_WORDS 8
#define GRANULE_BYTES (16 * KB)
/* How far from where a stack was left it is still looked for. */
#define SEARCH_BYTES (64 * KB)
/* A new coroutine starts at most this far above the outermost call of the one that had its memory before. */
#define START_BYTES 256
#define FUNCTION_MARKS (1U << 16)

struct parked_frame {
    struct frame frame;
    uint64_t suspended;
    uint32_t fingerprint;
    uint16_t argument_bytes; /* that follow, for a probe of its return */
    uint16_t value_bytes;    /* that follow those: its struct kept_values */
};

struct parked_head {
    struct stack_state state;
    uintptr_t position;
    uintptr_t context;
    uintptr_t innermost;
    uintptr_t outermost;
    uint64_t since;
    uint32_t depth;
    uint32_t stored;
    uint32_t birth;
    uint32_t join_count;
    uint32_t epoch;
    uint8_t handlers;
};

struct parking_block {
    uint32_t next;
    union {
        struct parked_head head;
        uint8_t bytes[BLOCK_BYTES];
    };
};

union free_list {
    uint64_t word;
    struct {
        uint32_t first;
        uint32_t changes; /* so that a list that has changed never looks the same */
    };
};

struct parking {
    /* Each compare-exchange on the list or on a table word releases the blocks that it leads to, and acquires
     * those that it takes. */
    union free_list free;
    uint32_t used; /* how many blocks have ever been given out; block 0 never is */
    /* Set for each function that has had a call parked, before that call leaves its shadow stack. */
    bool function_marks[FUNCTION_MARKS];
    /* Each word holds a stack's position, counted in words, and below that its ticket. */
    _Alignas(64) uint64_t buckets[1U << BUCKET_BITS][BUCKET_WORDS];
    struct parking_block blocks[BLOCK_COUNT];
    uint64_t suspended[SHADOW_STACK_COUNT][SHADOW_STACK_FRAMES];
};

static bool map_keeping_errno(void)
{
    int saved_errno = errno;
    struct parking *made = pages_create(sizeof *made);
    if (made && !COMPARE_EXCHANGE(coroutine_state.parking, NULL, made))
        pages_destroy(made, sizeof *made);
    errno = saved_errno;
    return made;
}

/* It is not inlined, since the saved vector registers take up much of a stack. */
static __attribute__((noinline)) bool map(void)
{
    return KEEPING_VECTORS(map_keeping_errno());
}

bool parking_is_reserved(void)
{
    return LOAD_ACQUIRE(coroutine_state.parking);
}

int parking_reserve(void)
{
    if (!parking_is_reserved() && !LOAD(coroutine_state.parking_has_failed) && !confinement_is_possible() &&
        !map())
        STORE(coroutine_state.parking_has_failed, true);
    return parking_is_reserved() ? 0 : -ENOMEM;
}

bool parking_may_hold(uint32_t function)
{
    return parking_is_reserved() && LOAD(coroutine_state.parking->function_marks[function % FUNCTION_MARKS]);
}

static struct parking_block *block_at(uint32_t index)
{
    return &coroutine_state.parking->blocks[index % BLOCK_COUNT];
}

static uint32_t take_block(void)
{
    for (union free_list list; (list.word = LOAD_ACQUIRE(coroutine_state.parking->free.word)), list.first;) {
        union free_list rest = {.first = LOAD(block_at(list.first)->next), .changes = list.changes + 1};
        if (COMPARE_EXCHANGE(coroutine_state.parking->free.word, list.word, rest.word))
            return list.first;
    }
    uint32_t index = LOAD(coroutine_state.parking->used) < BLOCK_COUNT
                         ? FETCH_ADD(coroutine_state.parking->used, 1) + 1
                         : BLOCK_COUNT;
    return index < BLOCK_COUNT ? index : 0;
}

void parking_discard(uint32_t ticket)
{
    struct parking_block *last = block_at(ticket);
    while (last->next)
        last = block_at(last->next);
    union free_list list;
    do {
        list.word = LOAD(coroutine_state.parking->free.word);
        STORE(last->next, list.first);
    } while (!COMPARE_EXCHANGE(coroutine_state.parking->free.word, list.word,
                               ((union free_list){.first = ticket, .changes = list.changes + 1}).word));
}

static uint64_t *suspended_times(const struct thread *thread)
{
    return coroutine_state.parking->suspended[shadow_stack_index(thread->shadow) % SHADOW_STACK_COUNT];
}

uint64_t parking_time_suspended(const struct thread *thread, uint32_t index)
{
    return parking_is_reserved() && (thread_frames(thread)[index].inference & FRAME_WAS_SUSPENDED)
               ? suspended_times(thread)[index]
               : 0;
}

/* A position in a chain of blocks. The first is the end of the head's block. */
struct chain {
    struct parking_block *block;
    size_t used;
};

/* Adds blocks as it needs them. False if there are no more. */
static bool write_chain(struct chain *chain, const void *from, size_t size)
{
    for (size_t piece; size; size -= piece, from = (const char *)from + piece) {
        if (chain->used == BLOCK_BYTES) {
            uint32_t next = take_block();
            if (!next)
                return false;
            STORE(chain->block->next, next);
            *chain = (struct chain){block_at(next), 0};
            STORE(chain->block->next, 0);
        }
        piece = min_u64(size, BLOCK_BYTES - chain->used);
        memcpy(chain->block->bytes + chain->used, from, piece);
        chain->used += piece;
    }
    return true;
}

/* If `out` is NULL, the bytes are skipped. */
static void read_chain(struct chain *chain, size_t size, void *out)
{
    for (size_t done = 0, piece; done < size; done += piece) {
        if (chain->used == BLOCK_BYTES)
            *chain = (struct chain){block_at(chain->block->next), 0};
        piece = min_u64(size - done, BLOCK_BYTES - chain->used);
        if (out)
            memcpy((char *)out + done, chain->block->bytes + chain->used, piece);
        chain->used += piece;
    }
}

static bool store_frame(const struct thread *thread, uint32_t index, struct chain *chain)
{
    const struct frame *frame = &thread_frames(thread)[index];
    size_t size = 0;
    const void *arguments = frame->flags & FRAME_PROBED ? fetch_kept_arguments(frame, &size) : NULL;
    const struct kept_values *values = values_kept_for(frame);
    struct parked_frame parked = {*frame, parking_time_suspended(thread, index),
                                  thread->call_fingerprints[index], arguments ? (uint16_t)size : 0,
                                  values ? (uint16_t)values_kept_bytes(values) : 0};
    return write_chain(chain, &parked, sizeof parked) &&
           write_chain(chain, arguments, parked.argument_bytes) &&
           write_chain(chain, values, parked.value_bytes);
}

uint32_t parking_store(const struct thread *thread, uintptr_t position, uintptr_t context)
{
    const struct frame *frames = thread_frames(thread);
    uint32_t stored = thread_stored_depth(thread);
    uint32_t ticket = stored ? take_block() : 0;
    if (!ticket)
        return 0;
    struct parking_block *block = block_at(ticket);
    block->head = (struct parked_head){.state = thread->running,
                                       .position = position,
                                       .context = context,
                                       .innermost = frames[stored - 1].stack_pointer,
                                       .outermost = frames[0].stack_pointer,
                                       .since = writer_now(thread, thread->mode.instance),
                                       .depth = LOAD(thread->shadow->depth),
                                       .stored = stored,
                                       .birth = thread->birth,
                                       .join_count = thread->join_count,
                                       .epoch = thread->mode.epoch,
                                       .handlers = thread->handlers};
    STORE(block->next, 0);
    struct chain chain = {block, BLOCK_BYTES};
    for (uint32_t i = 0; i < stored; i++) {
        if (!parking_may_hold(frames[i].function))
            STORE(coroutine_state.parking->function_marks[frames[i].function % FUNCTION_MARKS], true);
        if (!store_frame(thread, i, &chain)) {
            parking_discard(ticket);
            return 0;
        }
    }
    return ticket;
}

static void restore_frames(struct thread *thread, struct parking_block *block)
{
    const struct parked_head *head = &block->head;
    uint64_t now = writer_now(thread, thread->mode.instance);
    struct chain chain = {block, BLOCK_BYTES};
    for (uint32_t i = 0; i < head->stored; i++) {
        struct parked_frame parked;
        size_t size;
        read_chain(&chain, sizeof parked, &parked);
        if (parked.argument_bytes)
            read_chain(&chain, parked.argument_bytes, fetch_kept_arguments(&thread_frames(thread)[i], &size));
        if (parked.value_bytes)
            read_chain(&chain, parked.value_bytes, values_place_for(&thread_frames(thread)[i]));
        struct frame frame = parked.frame;
        if (head->birth != thread->birth) {
            frame_inherit(&frame, now);
        } else if ((frame.flags & FRAME_UNANNOUNCED) || thread->mode.profiles) {
            /*
             * The exit must account for the time suspended, since neither the profile nor the readers of a
             * call without an entry record learn of the switches.
             */
            frame.inference |= FRAME_WAS_SUSPENDED;
            suspended_times(thread)[i] = parked.suspended + excess_over(now, head->since);
        }
        thread_frames(thread)[i] = frame;
        thread->call_fingerprints[i] = parked.fingerprint;
    }
    thread->handlers = head->handlers;
    thread->shadow->depth = head->depth;
}

void parking_restore(struct thread *thread, uint32_t ticket)
{
    const struct parked_head *head = &block_at(ticket)->head;
    uint32_t fresh_id = thread->running.id;
    thread->running = head->state;
    if (head->birth != thread->birth || head->join_count != thread->join_count)
        thread->running.id = fresh_id;
    if (head->join_count == thread->join_count && head->epoch == thread->mode.epoch)
        restore_frames(thread, block_at(ticket));
    else
        thread->forgotten += head->depth;
    parking_discard(ticket);
}

static uint64_t *bucket_of(uintptr_t address)
{
    return coroutine_state.parking->buckets[hash_address(address / GRANULE_BYTES, BUCKET_BITS)];
}

static uint64_t table_word(uintptr_t position, uint32_t ticket)
{
    return position / sizeof(uintptr_t) << TICKET_BITS | ticket;
}

static uintptr_t position_in(uint64_t word)
{
    return (word >> TICKET_BITS) * sizeof(uintptr_t);
}

static bool evict(uint64_t *place, uint64_t word)
{
    bool is_taken = COMPARE_EXCHANGE(*place, word, 0);
    if (is_taken)
        parking_discard(word % BLOCK_COUNT);
    return is_taken;
}

int parking_publish(uint32_t ticket)
{
    const struct parked_head *head = &block_at(ticket)->head;
    uint64_t *bucket = bucket_of(head->position);
    /*
     * An earlier stack at the same addresses is gone, unless the program copies coroutines in and out of one
     * stack. So the first round evicts only those with the same context, and the second, if there is still no
     * room, any one.
     */
    for (int round = 0; round < 2; round++) {
        for (uint64_t *place = bucket; place < bucket + BUCKET_WORDS; place++) {
            uint64_t word = LOAD_ACQUIRE(*place);
            bool overlaps = position_in(word) >= head->position && position_in(word) <= head->outermost;
            if (overlaps && (round || LOAD(block_at(word % BLOCK_COUNT)->head.context) == head->context) &&
                evict(place, word) && round)
                break;
        }
        for (uint64_t *place = bucket; place < bucket + BUCKET_WORDS; place++)
            if (!LOAD(*place) && COMPARE_EXCHANGE(*place, 0, table_word(head->position, ticket)))
                return 0;
    }
    return -ENOSPC;
}

/* The smaller the result, the likelier it is that the address is on that stack. */
static uint64_t distance_of(const struct parked_match *match, uintptr_t address)
{
    if (!match->ticket)
        return UINT64_MAX;
    if (match->has_context || parked_was_left_at(match, address))
        return !match->has_context;
    return match->position <= address ? address - match->position
                                      : match->position - address + 2 * SEARCH_BYTES;
}

/*
 * Another thread may claim and reuse a head while this reads it. The table word has then changed, so
 * parking_claim() fails.
 */
static void search_granule(uintptr_t granule, uintptr_t address, uintptr_t context, struct parked_match *best)
{
    uint64_t *bucket = bucket_of(granule);
    for (uint64_t *place = bucket; place < bucket + BUCKET_WORDS; place++) {
        uint64_t word = LOAD_ACQUIRE(*place);
        if (!word || position_in(word) / GRANULE_BYTES != granule / GRANULE_BYTES)
            continue;
        const struct parked_head *head = &block_at(word % BLOCK_COUNT)->head;
        uintptr_t saved_in = context ? LOAD(head->context) : 0;
        struct parked_match match = {word % BLOCK_COUNT,
                                     position_in(word),
                                     LOAD(head->innermost),
                                     LOAD(head->outermost),
                                     saved_in && saved_in == context,
                                     place};
        bool may_be_it = saved_in ? match.has_context : address <= match.outermost + START_BYTES;
        if (may_be_it && distance_of(&match, address) < distance_of(best, address))
            *best = match;
    }
}

struct parked_match parking_find(uintptr_t address, uintptr_t context)
{
    struct parked_match best = {0};
    for (size_t step = 0; step <= SEARCH_BYTES && distance_of(&best, address) > SEARCH_BYTES;
         step += GRANULE_BYTES) {
        search_granule(address - step, address, context, &best);
        search_granule(address + step + GRANULE_BYTES, address, context, &best);
    }
    return best;
}

bool parking_claim(const struct parked_match *match)
{
    return COMPARE_EXCHANGE(*match->place, table_word(match->position, match->ticket), 0);
}
