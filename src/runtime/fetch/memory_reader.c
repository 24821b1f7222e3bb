/*
 * process_vm_readv takes many addresses, but it takes them all before it reads any. So a pointer that lies in
 * memory which is not sure cannot be followed in the same call. Two things often spare a second one:
 *
 *   - An excerpt reaches a little past what was asked for. That covers the characters of a short std::string.
 *   - The first call also copies the excerpts that the thread's last such record needed in later ones. If the
 *     pointers turn out to lead there again, the *guess* is used. It is as fresh as the pointers themselves.
 */
#include "runtime/fetch/memory_reader.h"

#include "base/system_call.h"
#include "runtime/unwind/walk.h"

#include <string.h>
#include <sys/uio.h>

#define EXCERPT_ALIGNMENT 64
#define READ_AHEAD_BYTES 32
#define SHORTEST_TEXT_BYTES 64
#define PART_LIMIT (2 * (EXCERPT_LIMIT + GUESSES_PER_ROW))
/* Each load serves one read at least. This is more than a record can have, and only ensures an end. */
#define MOST_LOADS 1024
/* A guess is an excerpt's address, with its size in the bits below. */
#define GUESS_SIZE_BITS 12

_Static_assert(VIEW_MAX_BYTES + 3 * (size_t)EXCERPT_ALIGNMENT < SMALLEST_PAGE_BYTES,
               "an excerpt has two parts at most");

void memory_reader_init(struct memory_reader *reader, struct reading_place place, const void *key)
{
    memset(reader, 0, offsetof(struct memory_reader, wanted));
    reader->place = place;
    uint64_t hash = ((uintptr_t)key + place.thread->id) * UINT64_C(0x9e3779b97f4a7c15);
    reader->guesses = fetch_state.guesses[(hash >> 32) % GUESS_ROWS].excerpts;
}

static void leave_sure_memory(struct memory_reader *reader)
{
    if (reader->has_entered)
        sure_memory_leave(reader->place.thread);
    reader->has_entered = false;
}

void memory_reader_deinit(struct memory_reader *reader)
{
    leave_sure_memory(reader);
    for (size_t i = reader->guess_count; reader->loads && i < GUESSES_PER_ROW; i++)
        STORE(reader->guesses[i], 0);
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

static void remember(struct memory_reader *reader, const struct excerpt *excerpt)
{
    if (reader->guess_count < GUESSES_PER_ROW)
        STORE(reader->guesses[reader->guess_count++], excerpt->address << GUESS_SIZE_BITS | excerpt->size);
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
        if (!other->is_text && address >= other->address &&
            range_fits(address - other->address, size, other->size))
            return;
    if (reader->wanted_count == EXCERPT_LIMIT)
        return;
    reader->wanted[reader->wanted_count++] = excerpt;
    if (reader->loads)
        remember(reader, &excerpt);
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

static size_t sure_bytes(struct memory_reader *reader, uintptr_t address, size_t size)
{
    if (!reader->has_entered)
        sure_memory_enter(reader->place.thread);
    reader->has_entered = true;
    size_t into = address - reader->mapped_start;
    size_t bytes = into < reader->mapped_bytes
                       ? sure_memory_bytes_of_mapped(address, min_u64(size, reader->mapped_bytes - into))
                       : 0;
    return bytes ? bytes : sure_memory_bytes(&reader->place, address, size);
}

enum read_outcome memory_reader_view(struct memory_reader *reader, uintptr_t address, size_t size,
                                     bool is_text, struct span *view)
{
    *view = span_of("");
    if (!size || is_plainly_bad(address))
        return size ? READ_FAULT : READ_DONE;
    if (take_view((const char *)address, sure_bytes(reader, address, size), size, is_text, view))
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
            if (excerpt->is_guess)
                remember(reader, excerpt);
            excerpt->is_guess = false;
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

/* Gives each excerpt its room in the pool, where texts share what the others leave. One that does not fit
 * waits. */
static void place_excerpts(struct memory_reader *reader)
{
    size_t count = reader->wanted_count;
    memcpy(reader->loaded, reader->wanted, count * sizeof *reader->loaded);
    for (size_t i = 0; !reader->loads && i < GUESSES_PER_ROW; i++) {
        uint64_t guess = LOAD(reader->guesses[i]);
        if (guess)
            reader->loaded[count++] =
                (struct excerpt){guess >> GUESS_SIZE_BITS, guess % (1U << GUESS_SIZE_BITS), .is_guess = true};
    }
    size_t texts = 0;
    size_t other_bytes = 0;
    for (size_t i = 0; i < reader->wanted_count; i++) {
        texts += reader->wanted[i].is_text;
        other_bytes += reader->wanted[i].is_text ? 0 : reader->wanted[i].size;
    }
    size_t share =
        max_u64(excess_over(EXCERPT_POOL_BYTES, other_bytes) / max_u64(texts, 1), SHORTEST_TEXT_BYTES);
    size_t used = 0;
    reader->loaded_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct excerpt excerpt = reader->loaded[i];
        if (excerpt.is_text && !reader->needs_whole_texts)
            excerpt.size = (uint16_t)min_u64(excerpt.size, share);
        if (excerpt.is_guess)
            excerpt.size = (uint16_t)min_u64(excerpt.size, EXCERPT_POOL_BYTES - used);
        if (!excerpt.size || excerpt.size > EXCERPT_POOL_BYTES - used)
            continue;
        excerpt.start = (uint16_t)used;
        used += excerpt.size;
        reader->loaded[reader->loaded_count++] = excerpt;
    }
}

/*
 * Copies the parts in order, up to the first that cannot be read, and returns how many that were. The kernel
 * does the reading, so even memory that another thread unmaps meanwhile cannot crash the program.
 */
static size_t copy_parts(const struct thread *thread, const struct iovec *local, const struct iovec *remote,
                         size_t count)
{
    if (LOAD(runtime.confined))
        return 0;
    long result =
        SYSTEM_CALL(SYS_process_vm_readv, thread->tid, (long)local, (long)count, (long)remote, (long)count);
    size_t done = 0;
    if (result >= 0 || result == -EFAULT) {
        while (done < count && result >= (long)local[done].iov_len)
            result -= (long)local[done++].iov_len;
        return done;
    }
    /* A sandbox or an emulator may refuse that system call. */
    for (; done < count; done++) {
        uintptr_t address = (uintptr_t)remote[done].iov_base;
        size_t size = remote[done].iov_len;
        if (!page_is_readable(address) ||
            (size > bytes_to_page_end(address) && !page_is_readable(address + size - 1)))
            break;
        memcpy(local[done].iov_base, remote[done].iov_base, size);
    }
    return done;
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
    leave_sure_memory(reader);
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
    size_t done = copy_parts(reader->place.thread, parts.local, parts.remote, parts.count);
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
    sure_memory_enter(place.thread);
    bool is_sure = sure_memory_bytes(&place, address, size) == size;
    if (is_sure)
        memcpy(out, (const void *)address, size);
    sure_memory_leave(place.thread);
    return is_sure ||
           copy_parts(place.thread, &(struct iovec){out, size}, &(struct iovec){(void *)address, size}, 1);
}
