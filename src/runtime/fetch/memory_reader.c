/*
 * A hook has no way to recover from a fault, and a program can protect or unmap any page by a system call
 * that the runtime never sees. So only two kinds of page are read directly, because the hook itself cannot
 * run without them: the one at the stack pointer, and those of the thread's own control block and of the
 * runtime's thread-local variables. The kernel copies all else. A constant is copied only once (constants.h).
 *
 * process_vm_readv takes many addresses, but it takes them all before it reads any. So it cannot follow a
 * pointer that it reads. Two things usually spare a second call:
 *
 *   - An excerpt reaches past what was asked for, on both sides. That covers the characters of a short
 *     std::string, and blocks that were allocated together.
 *   - The first call also copies what lies around the places to which an earlier record's pointers led. If
 * the pointers turn out to lead there again, the *guess* is used. It is as fresh as the pointers themselves.
 *     That record is the last one that began at the same address, or else the thread's last one.
 *
 * Neither touches a page to which no pointer has led.
 */
#include "runtime/fetch/memory_reader.h"

#include "runtime/core/tls.h"
#include "runtime/fetch/constants.h"
#include "runtime/fetch/kernel_copy.h"

#include <string.h>

#define EXCERPT_ALIGNMENT 64
#define READ_AHEAD_BYTES 32
/* The most by which spare room widens an excerpt. */
#define MOST_MARGIN_BYTES 768
#define SHORTEST_TEXT_BYTES 64
#define PART_LIMIT (2 * (EXCERPT_LIMIT + GUESS_LIMIT))
/* Each load serves one read at least. This is more than a record can have, and only ensures an end. */
#define MOST_LOADS 1024
/* A guess is an address, with a size in the bits below. */
#define GUESS_SIZE_BITS 11

_Static_assert(VIEW_MAX_BYTES + 3 * (size_t)EXCERPT_ALIGNMENT + MOST_MARGIN_BYTES < SMALLEST_PAGE_BYTES &&
                   1U << GUESS_SIZE_BITS < SMALLEST_PAGE_BYTES - MOST_MARGIN_BYTES,
               "an excerpt has two parts at most");

void memory_reader_init(struct memory_reader *reader, struct reading_place place, const void *key)
{
    memset(reader, 0, offsetof(struct memory_reader, guesses));
    reader->place = place;
    reader->key = (uintptr_t)key;
    reader->generation = constants_generation();
}

static uint64_t tag_of(const struct memory_reader *reader, uint64_t word)
{
    return reader->key * UINT64_C(0x9e3779b97f4a7c15) / 4 + word;
}

static struct guess_row *row_by_address(const struct memory_reader *reader)
{
    return &fetch_state.guesses_by_address[tag_of(reader, reader->first_address) % ROWS_BY_ADDRESS];
}

static struct guess_row *row_by_thread(const struct memory_reader *reader)
{
    return &fetch_state.guesses_by_thread[tag_of(reader, reader->place.thread->id) % ROWS_BY_THREAD];
}

/* A row that does not change stays in the caches of all CPUs. */
static void store_guesses(const struct memory_reader *reader, struct guess_row *row, uint64_t tag)
{
    if (LOAD(row->tag) != tag)
        STORE(row->tag, tag);
    for (size_t i = 0; i < GUESS_LIMIT; i++) {
        uint64_t guess = i < reader->guess_count ? reader->guesses[i] : 0;
        if (LOAD(row->guesses[i]) != guess)
            STORE(row->guesses[i], guess);
    }
}

void memory_reader_deinit(struct memory_reader *reader)
{
    if (!reader->guess_count && !reader->has_guessed)
        return;
    store_guesses(reader, row_by_address(reader), tag_of(reader, reader->first_address));
    store_guesses(reader, row_by_thread(reader), tag_of(reader, reader->place.thread->id));
}

static size_t bytes_to_page_end(uintptr_t address)
{
    return SMALLEST_PAGE_BYTES - address % SMALLEST_PAGE_BYTES;
}

/* Nothing is mapped at the first page, and the upper half of the addresses is the kernel's. */
static bool is_plainly_bad(uintptr_t address)
{
    return (intptr_t)address < (intptr_t)SMALLEST_PAGE_BYTES;
}

static struct excerpt excerpt_of_guess(uint64_t guess)
{
    return (struct excerpt){guess >> GUESS_SIZE_BITS, guess % (1U << GUESS_SIZE_BITS), .is_guess = true};
}

/* Places that lie close together become one guess. */
static void remember(struct memory_reader *reader, uintptr_t start, uintptr_t end)
{
    size_t index = 0;
    for (; index < reader->guess_count; index++) {
        struct excerpt other = excerpt_of_guess(reader->guesses[index]);
        uintptr_t first = min_u64(start, other.address);
        uintptr_t last = max_u64(end, other.address + other.size);
        if (last - first <= min_u64(end - start + other.size + EXCERPT_ALIGNMENT, VIEW_MAX_BYTES)) {
            start = first;
            end = last;
            break;
        }
    }
    if (index == GUESS_LIMIT || start >> (64 - GUESS_SIZE_BITS))
        return;
    reader->guesses[index] = start << GUESS_SIZE_BITS | (end - start);
    reader->guess_count += index == reader->guess_count;
}

static bool holds(const struct excerpt *excerpt, uintptr_t address, size_t size)
{
    return address >= excerpt->address && range_fits(address - excerpt->address, size, excerpt->size);
}

static void want(struct memory_reader *reader, uintptr_t address, size_t size, bool is_text)
{
    struct excerpt excerpt = {address, (uint16_t)size, .is_text = is_text};
    if (!is_text) {
        size_t ahead = min_u64(READ_AHEAD_BYTES, bytes_to_page_end(address + size - 1) - 1);
        excerpt.address -= address % EXCERPT_ALIGNMENT;
        excerpt.size = (uint16_t)(round_up(address + size + ahead, EXCERPT_ALIGNMENT) - excerpt.address);
    }
    for (const struct excerpt *other = reader->wanted; other < reader->wanted + reader->wanted_count; other++)
        if (!other->is_text && holds(other, address, size))
            return;
    if (!reader->first_address)
        reader->first_address = address;
    if (reader->wanted_count < EXCERPT_LIMIT)
        reader->wanted[reader->wanted_count++] = excerpt;
}

/* Whether the `known` bytes at `bytes` are enough. */
static bool take_view(const char *bytes, size_t known, size_t size, bool is_text, struct span *view)
{
    *view = (struct span){bytes, min_u64(known, size)};
    size_t length = is_text ? span_find(*view, '\0') : view->length;
    bool has_end = length < view->length;
    view->length = length;
    return has_end || length == size;
}

/* How many bytes from `address` on can be read directly. The hook has stored something below the stack
 * pointer. */
static size_t sure_bytes(const struct reading_place *place, uintptr_t address)
{
    const uintptr_t in_use[] = {place->stack_pointer - 1, (uintptr_t)__builtin_thread_pointer(),
                                (uintptr_t)&tls};
    for (size_t i = 0; i < COUNT_OF(in_use); i++)
        if ((address ^ in_use[i]) < SMALLEST_PAGE_BYTES)
            return bytes_to_page_end(address);
    return 0;
}

/* `bytes` of the excerpt have served a read at `address`. */
static void note_use(struct memory_reader *reader, const struct excerpt *excerpt, uintptr_t address,
                     struct span bytes)
{
    if (!constants_keep(reader->place.function, reader->generation, address, bytes) &&
        (excerpt->is_guess || reader->loads > 1))
        remember(reader, address, address + bytes.length);
}

enum read_outcome memory_reader_view(struct memory_reader *reader, uintptr_t address, size_t size,
                                     bool is_text, struct span *view)
{
    *view = span_of("");
    if (!size || is_plainly_bad(address))
        return size ? READ_FAULT : READ_DONE;
    if (take_view((const char *)address, sure_bytes(&reader->place, address), size, is_text, view))
        return READ_DONE;
    size_t kept = constants_find(reader->place.function, address, reader->constant);
    if (take_view((const char *)reader->constant, kept, size, is_text, view))
        return READ_DONE;
    for (struct excerpt *excerpt = reader->loaded; excerpt < reader->loaded + reader->loaded_count;
         excerpt++) {
        size_t into = address - excerpt->address;
        uintptr_t end = excerpt->address + excerpt->size;
        if (excerpt->ends_in_fault && address / SMALLEST_PAGE_BYTES == end / SMALLEST_PAGE_BYTES)
            return READ_FAULT;
        if (into > excerpt->size)
            continue;
        if (take_view(reader->pool + excerpt->start + into, excerpt->size - into, size, is_text, view)) {
            note_use(reader, excerpt, address, (struct span){view->start, min_u64(view->length + 1, size)});
            return READ_DONE;
        }
        if (excerpt->ends_in_fault)
            return READ_FAULT;
        reader->needs_whole_texts |= excerpt->is_text && !into;
    }
    if (reader->loads == MOST_LOADS)
        return READ_FAULT;
    want(reader, address, size, is_text);
    return READ_LATER;
}

/* Adds the guesses to the `count` excerpts in `loaded`, and returns the new count. */
static size_t add_guesses(struct memory_reader *reader, size_t count)
{
    const struct guess_row *row = row_by_address(reader);
    if (LOAD(row->tag) != tag_of(reader, reader->first_address)) {
        row = row_by_thread(reader);
        if (LOAD(row->tag) != tag_of(reader, reader->place.thread->id))
            return count;
    }
    for (size_t i = 0; i < GUESS_LIMIT; i++) {
        struct excerpt guess = excerpt_of_guess(LOAD(row->guesses[i]));
        reader->has_guessed |= guess.size != 0;
        if (guess.size)
            reader->loaded[count++] = guess;
    }
    return count;
}

/* Allocators mostly go upwards, so most of the margin comes after the excerpt. */
static void widen(struct excerpt *excerpt, size_t margin)
{
    size_t before = min_u64(margin / 3, excerpt->address % SMALLEST_PAGE_BYTES);
    size_t after = min_u64(margin - before, bytes_to_page_end(excerpt->address + excerpt->size - 1) - 1);
    excerpt->address -= before;
    excerpt->size = (uint16_t)(excerpt->size + before + after);
}

/*
 * Gives each excerpt its room in the pool. Texts share what the others leave, and the others then share what
 * is still spare. One that does not fit waits.
 */
static void place_excerpts(struct memory_reader *reader)
{
    struct excerpt *excerpts = reader->loaded;
    memcpy(excerpts, reader->wanted, reader->wanted_count * sizeof *excerpts);
    size_t count = reader->loads ? reader->wanted_count : add_guesses(reader, reader->wanted_count);
    size_t texts = 0;
    size_t spare = EXCERPT_POOL_BYTES;
    for (size_t i = 0; i < count; i++) {
        texts += excerpts[i].is_text;
        spare = excess_over(spare, excerpts[i].is_text ? 0 : excerpts[i].size);
    }
    size_t share = max_u64(spare / max_u64(texts, 1), SHORTEST_TEXT_BYTES);
    for (size_t i = 0; i < count; i++) {
        if (excerpts[i].is_text && !reader->needs_whole_texts)
            excerpts[i].size = (uint16_t)min_u64(excerpts[i].size, share);
        spare = excess_over(spare, excerpts[i].is_text ? excerpts[i].size : 0);
    }
    size_t margin = min_u64(spare / max_u64(count - texts, 1), MOST_MARGIN_BYTES);
    size_t used = 0;
    reader->loaded_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct excerpt excerpt = excerpts[i];
        if (!excerpt.is_text)
            widen(&excerpt, margin);
        if (excerpt.size > EXCERPT_POOL_BYTES - used)
            continue;
        excerpt.start = (uint16_t)used;
        used += excerpt.size;
        excerpts[reader->loaded_count++] = excerpt;
    }
}

struct parts {
    struct iovec local[PART_LIMIT];
    struct iovec remote[PART_LIMIT];
    uint8_t excerpts[PART_LIMIT];
    size_t count;
};

static void add_parts(struct parts *parts, struct memory_reader *reader, bool of_guesses, bool in_second_page)
{
    for (uint8_t i = 0; i < reader->loaded_count; i++) {
        const struct excerpt *excerpt = &reader->loaded[i];
        size_t first = min_u64(excerpt->size, bytes_to_page_end(excerpt->address));
        size_t skipped = in_second_page ? first : 0;
        size_t size = in_second_page ? excerpt->size - first : first;
        if (excerpt->is_guess != of_guesses || !size)
            continue;
        parts->local[parts->count] = (struct iovec){reader->pool + excerpt->start + skipped, size};
        parts->remote[parts->count] = (struct iovec){(void *)(excerpt->address + skipped), size};
        parts->excerpts[parts->count++] = i;
    }
}

void memory_reader_load(struct memory_reader *reader)
{
    place_excerpts(reader);
    reader->wanted_count = 0;
    reader->loads++;
    /* A fault ends the call, so what may well not be needed comes last. */
    struct parts parts;
    parts.count = 0;
    add_parts(&parts, reader, false, false);
    add_parts(&parts, reader, false, true);
    add_parts(&parts, reader, true, false);
    add_parts(&parts, reader, true, true);
    size_t done = kernel_copy(reader->place.thread, parts.local, parts.remote, parts.count);
    for (size_t i = 0; i < reader->loaded_count; i++)
        reader->loaded[i].size = 0;
    for (size_t i = 0; i < parts.count && i <= done; i++) {
        struct excerpt *excerpt = &reader->loaded[parts.excerpts[i]];
        excerpt->size += i < done ? parts.local[i].iov_len : 0;
        excerpt->ends_in_fault = i == done;
    }
}

bool memory_read(struct reading_place place, uintptr_t address, size_t size, void *out)
{
    if (is_plainly_bad(address))
        return false;
    if (sure_bytes(&place, address) < size)
        return kernel_copy(place.thread, &(struct iovec){out, size}, &(struct iovec){(void *)address, size},
                           1);
    memcpy(out, (const void *)address, size);
    return true;
}
