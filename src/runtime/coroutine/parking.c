/*
 * A parked stack is a chain of blocks: a head, and then its frames. Its ticket is the head's index. A hash
 * table finds tickets by the granule of memory in which the stack was left. Nothing here takes a lock:
 * whoever swaps a table word for 0 owns its ticket.
 *
 * No hook sees a program free a suspended coroutine. Its calls stay here until its memory is used as a stack
 * again, and then end as abandoned.
 */
#include "runtime/coroutine/parking.h"

#include "base/pages.h"
#include "runtime/confinement.h"
#include "runtime/writer.h"
#include "runtime/x86_64/vectors.h"

#include <errno.h>

#define TICKET_BITS 19
#define BLOCK_COUNT (1U << TICKET_BITS)
#define BLOCK_FRAMES 3
#define BUCKET_BITS 16
#define BUCKET_WORDS 8
#define GRANULE_BYTES (16 * KB)
/* How far from where a stack was left it is still looked for. */
#define SEARCH_BYTES (64 * KB)
/* A new coroutine starts this little above the outermost call of the one that had its memory before. */
#define START_BYTES 256

struct parked_frame {
    struct frame frame;
    uint64_t suspended;
    uint32_t return_address;
};

struct parked_head {
    struct stack_state state;
    uintptr_t position;
    uintptr_t innermost;
    uintptr_t outermost;
    uint64_t since;
    uint32_t depth;
    uint32_t stored;
    uint32_t birth;
    uint32_t membership;
    uint32_t epoch;
    uint8_t handlers;
};

struct block {
    uint32_t next;
    union {
        struct parked_head head;
        struct parked_frame frames[BLOCK_FRAMES];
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
    uint32_t used; /* blocks that have ever been given out. The first never is */
    _Alignas(64) uint64_t buckets[1U << BUCKET_BITS][BUCKET_WORDS]; /* a position in words, above a ticket */
    struct block blocks[BLOCK_COUNT];
    uint64_t suspended[SLOT_COUNT][SLOT_FRAMES];
};

/* Set once, by a compare-exchange that pairs with the acquire in parking_is_reserved(). */
static struct parking *parking;
static bool has_failed;

static bool map_keeping_errno(void)
{
    int saved_errno = errno;
    struct parking *made = pages_create(sizeof *made);
    if (made && !REPLACE_IF(parking, NULL, made))
        pages_destroy(made, sizeof *made);
    errno = saved_errno;
    return made;
}

/* Not inlined, since the vectors take much of a stack. */
static __attribute__((noinline)) bool map(void)
{
    return KEEPING_VECTORS(map_keeping_errno());
}

bool parking_is_reserved(void)
{
    return LOAD_ACQUIRE(parking);
}

bool parking_reserve(void)
{
    if (!parking_is_reserved() && !LOAD(has_failed) && !confinement_is_possible() && !map())
        STORE(has_failed, true);
    return parking_is_reserved();
}

static struct block *block_at(uint32_t index)
{
    return &parking->blocks[index % BLOCK_COUNT];
}

static uint32_t take_block(void)
{
    for (union free_list list; (list.word = LOAD_ACQUIRE(parking->free.word)), list.first;) {
        union free_list rest = {.first = LOAD(block_at(list.first)->next), .changes = list.changes + 1};
        if (REPLACE_IF(parking->free.word, list.word, rest.word))
            return list.first;
    }
    uint32_t index = LOAD(parking->used) < BLOCK_COUNT ? FETCH_ADD(parking->used, 1) + 1 : BLOCK_COUNT;
    return index < BLOCK_COUNT ? index : 0;
}

void parking_discard(uint32_t ticket)
{
    struct block *last = block_at(ticket);
    while (last->next)
        last = block_at(last->next);
    union free_list list;
    do {
        list.word = LOAD(parking->free.word);
        STORE(last->next, list.first);
    } while (!REPLACE_IF(parking->free.word, list.word,
                         ((union free_list){.first = ticket, .changes = list.changes + 1}).word));
}

static uint64_t *suspended_times(const struct thread *thread)
{
    size_t slot = ((uintptr_t)thread->slot - (uintptr_t)LOAD(runtime.trail.slots)) / sizeof(struct slot);
    return parking->suspended[slot % SLOT_COUNT];
}

uint64_t parking_time_suspended(const struct thread *thread, uint32_t index)
{
    return parking_is_reserved() && (thread_frames(thread)[index].inference & FRAME_WAS_SUSPENDED)
               ? suspended_times(thread)[index]
               : 0;
}

uint32_t parking_store(const struct thread *thread, uintptr_t position)
{
    const struct frame *frames = thread_frames(thread);
    uint32_t stored = thread_stored_depth(thread);
    uint32_t ticket = stored ? take_block() : 0;
    if (!ticket)
        return 0;
    struct block *block = block_at(ticket);
    block->head = (struct parked_head){.state = thread->running,
                                       .position = position,
                                       .innermost = frames[stored - 1].stack_pointer,
                                       .outermost = frames[0].stack_pointer,
                                       .since = writer_now(thread, thread->mode.instance),
                                       .depth = LOAD(thread->slot->depth),
                                       .stored = stored,
                                       .birth = thread->birth,
                                       .membership = thread->membership,
                                       .epoch = thread->mode.epoch,
                                       .handlers = thread->handlers};
    for (uint32_t i = 0; i < stored; i++) {
        if (i % BLOCK_FRAMES == 0) {
            STORE(block->next, take_block());
            if (!block->next) {
                parking_discard(ticket);
                return 0;
            }
            block = block_at(block->next);
        }
        block->frames[i % BLOCK_FRAMES] =
            (struct parked_frame){frames[i], parking_time_suspended(thread, i), thread->return_addresses[i]};
    }
    STORE(block->next, 0);
    return ticket;
}

static void restore_frames(struct thread *thread, const struct block *block)
{
    const struct parked_head *head = &block->head;
    uint64_t now = writer_now(thread, thread->mode.instance);
    for (uint32_t i = 0; i < head->stored; i++) {
        block = i % BLOCK_FRAMES ? block : block_at(block->next);
        const struct parked_frame *parked = &block->frames[i % BLOCK_FRAMES];
        struct frame frame = parked->frame;
        if (head->birth != thread->birth) {
            /* The parent's time before the fork is not the child's too. */
            frame.entered = now;
            frame.flags |= FRAME_INHERITED;
            frame.inference &= (uint8_t)~FRAME_WAS_SUSPENDED;
        } else if (frame.flags & FRAME_UNANNOUNCED) {
            /* Readers hear of neither its entry nor the switches. */
            frame.inference |= FRAME_WAS_SUSPENDED;
            suspended_times(thread)[i] = parked->suspended + excess_over(now, head->since);
        }
        thread_frames(thread)[i] = frame;
        thread->return_addresses[i] = parked->return_address;
    }
    thread->handlers = head->handlers;
    thread->slot->depth = head->depth;
}

void parking_restore(struct thread *thread, uint32_t ticket)
{
    const struct parked_head *head = &block_at(ticket)->head;
    uint32_t fresh_id = thread->running.id;
    thread->running = head->state;
    if (head->birth != thread->birth || head->membership != thread->membership)
        thread->running.id = fresh_id;
    if (head->membership == thread->membership && head->epoch == thread->mode.epoch)
        restore_frames(thread, block_at(ticket));
    else
        thread->forgotten += head->depth;
    parking_discard(ticket);
}

static uint64_t *bucket_of(uintptr_t address)
{
    return parking->buckets[hash_address(address / GRANULE_BYTES, BUCKET_BITS)];
}

static uint64_t table_word(uintptr_t position, uint32_t ticket)
{
    return position / sizeof(uintptr_t) << TICKET_BITS | ticket;
}

static uintptr_t position_in(uint64_t word)
{
    return (word >> TICKET_BITS) * sizeof(uintptr_t);
}

bool parking_publish(uint32_t ticket)
{
    const struct parked_head *head = &block_at(ticket)->head;
    uint64_t *bucket = bucket_of(head->position);
    /* Two stacks cannot be in one place, so the earlier one is gone. */
    for (uint64_t *place = bucket, word; place < bucket + BUCKET_WORDS; place++)
        if ((word = LOAD(*place)) && position_in(word) >= head->position &&
            position_in(word) <= head->innermost && REPLACE_IF(*place, word, 0))
            parking_discard(word % BLOCK_COUNT);
    for (uint64_t *place = bucket; place < bucket + BUCKET_WORDS; place++)
        if (!LOAD(*place) && REPLACE_IF(*place, 0, table_word(head->position, ticket)))
            return true;
    return false;
}

/* The heads that it reads may be changing hands. Then parking_claim() fails. */
static void search_granule(uintptr_t granule, uintptr_t address, struct parked_match *best)
{
    uint64_t *bucket = bucket_of(granule);
    for (uint64_t *place = bucket; place < bucket + BUCKET_WORDS; place++) {
        uint64_t word = LOAD_ACQUIRE(*place);
        uintptr_t position = position_in(word);
        const struct parked_head *head = &block_at(word % BLOCK_COUNT)->head;
        if (position / GRANULE_BYTES != granule / GRANULE_BYTES || !word ||
            address > LOAD(head->outermost) + START_BYTES)
            continue;
        /* Of those that lie around the address, the last to start; of those above it, the first. */
        bool is_better = position <= address ? best->position > address || position > best->position
                                             : position < best->position;
        if (is_better)
            *best = (struct parked_match){word % BLOCK_COUNT, position, LOAD(head->innermost), place};
    }
}

struct parked_match parking_find(uintptr_t address)
{
    struct parked_match best = {.position = UINTPTR_MAX};
    for (size_t step = 0; step <= SEARCH_BYTES && best.position > address; step += GRANULE_BYTES) {
        search_granule(address - step, address, &best);
        if (!best.ticket)
            search_granule(address + step + GRANULE_BYTES, address, &best);
        else if (best.position - address < STACK_NEAR_BYTES / 4)
            break;
    }
    return best;
}

bool parking_claim(const struct parked_match *match)
{
    return REPLACE_IF(*match->place, table_word(match->position, match->ticket), 0);
}
