/*
 * A record is made in passes. Each pass takes every unfinished fetch as far as the memory at hand allows, and
 * one system call then brings all that they wait for (memory_reader.h). Most records need no second pass.
 */
#include "runtime/fetch/fetch.h"

#include "arch/vectors.h"
#include "runtime/events/tail.h"
#include "runtime/fetch/constants.h"
#include "runtime/fetch/memory_reader.h"
#include "runtime/fetch/thread_locals.h"

#include <string.h>

#define STRING_MAX_BYTES 1024
#define ESCAPED_NUL "\\x00"

_Static_assert(STRING_MAX_BYTES <= VIEW_MAX_BYTES && FETCH_MAX_ITEMS * sizeof(uint64_t) <= VIEW_MAX_BYTES,
               "a value is read at once");

void fetch_inputs_at_entry(struct fetch_inputs *inputs, const struct thread *thread,
                           const struct hooked_call *call, uintptr_t address)
{
    inputs->thread = thread;
    inputs->function = address;
    inputs->is_return = false;
    inputs->arguments = NULL;
    for (unsigned number = 0; number < DWARF_REGISTERS; number++)
        inputs->registers[number] =
            number == DWARF_PROGRAM_COUNTER ? address : arch_entry_register(call, number);
    vectors_read_arguments(inputs->vectors);
}

void fetch_inputs_at_site(struct fetch_inputs *inputs, const struct thread *thread,
                          const uintptr_t *registers, uintptr_t address)
{
    inputs->thread = thread;
    inputs->function = address;
    inputs->is_return = false;
    inputs->arguments = NULL;
    for (unsigned number = 0; number < DWARF_REGISTERS; number++)
        inputs->registers[number] = number == DWARF_PROGRAM_COUNTER ? address : registers[number];
    vectors_read_all(inputs->vectors);
}

void fetch_inputs_at_return(struct fetch_inputs *inputs, const struct thread *thread,
                            const struct hooked_call *call, const struct call_arguments *arguments)
{
    static const uint8_t numbers[] = {RESULT_REGISTER, SECOND_RESULT_REGISTER, DWARF_STACK_POINTER,
                                      DWARF_PROGRAM_COUNTER};
    *inputs = (struct fetch_inputs){thread, .is_return = true, .arguments = arguments};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        inputs->registers[numbers[i]] = arch_exit_register(call, numbers[i]);
    vectors_read_arguments(inputs->vectors);
}

/* How far each path has come. Its word is what the steps so far have given. */
struct progress {
    uint64_t words[2][FETCH_LIMIT];
    uint8_t stages[2]
                  [FETCH_LIMIT]; /* 0 before the source has been read, and then 1 more than the steps taken */
};

enum {
    VALUE_PATH,
    COUNT_PATH,
};

struct fetching {
    const struct fetch_inputs *inputs;
    char *values;
    struct ftrail_tail tail;
    struct progress progress;
    struct memory_reader reader;
};

static bool read_kept(const struct call_arguments *arguments, const struct fetch_path *path, uint64_t *word)
{
    if (!arguments || (path->source == FETCH_STACK_ARGUMENT && path->number >= arguments->stack_count))
        return false;
    if (path->source == FETCH_STACK_ARGUMENT)
        *word = arguments->stack[path->number];
    else
        *word = (path->source == FETCH_ARGUMENT ? arguments->words : arguments->reals)[path->number];
    return true;
}

static bool read_source(struct fetching *fetching, const struct fetch_path *path, uint64_t *word)
{
    static const uint8_t argument_registers[ARGUMENT_REGISTER_COUNT] = {ARGUMENT_REGISTERS};
    const struct fetch_inputs *inputs = fetching->inputs;
    if (inputs->is_return && fetch_path_is_of_argument(path))
        return read_kept(inputs->arguments, path, word);
    switch (path->source) {
    case FETCH_VECTOR:
    case FETCH_REAL_ARGUMENT:
        *word = inputs->vectors[path->number];
        return true;
    case FETCH_REGISTER:
    case FETCH_ARGUMENT:
        *word =
            inputs
                ->registers[path->source == FETCH_ARGUMENT ? argument_registers[path->number] : path->number];
        return true;
    case FETCH_THREAD_LOCAL:
        *word = path->constant ? thread_locals_find((const struct thread_locals *)path->constant,
                                                    fetching->reader.place, (size_t)path->offsets[0])
                               : 0;
        return *word;
    default:
        *word = path->constant;
        return path->source != FETCH_NOTHING;
    }
}

static enum read_outcome read_bytes(struct fetching *fetching, uintptr_t address, size_t size, void *out)
{
    struct span view;
    enum read_outcome outcome = memory_reader_view(&fetching->reader, address, size, false, &view);
    if (outcome == READ_DONE)
        memcpy(out, view.start, size);
    return outcome;
}

/*
 * Takes the path's steps, and gives the word that the last one has read. That has `last_bytes`. If those are
 * 0, the last step only adds its offset.
 */
static enum read_outcome follow(struct fetching *fetching, const struct fetch_path *path, size_t which,
                                size_t index, size_t last_bytes, uint64_t *result)
{
    uint64_t *word = &fetching->progress.words[which][index];
    uint8_t *stage = &fetching->progress.stages[which][index];
    if (!*stage) {
        if (!read_source(fetching, path, word))
            return READ_FAULT;
        *word =
            (*word >> path->shift) + fetching->inputs->registers[path->index_register] * path->index_scale;
        *word += path->adds_thread_pointer ? (uintptr_t)__builtin_thread_pointer() : 0;
        ++*stage;
    }
    for (; *stage <= path->step_count; ++*stage) {
        uint64_t address = *word + (uint64_t)(int64_t)path->offsets[*stage - 1];
        size_t size = *stage == path->step_count ? last_bytes : sizeof *word;
        uint64_t next = size ? 0 : address;
        enum read_outcome outcome = size ? read_bytes(fetching, address, size, &next) : READ_DONE;
        if (outcome != READ_DONE)
            return outcome;
        *word = next;
    }
    *result = *word;
    return READ_DONE;
}

static enum read_outcome fetch_number(struct fetching *fetching, const struct fetch *fetch, size_t index)
{
    char *field = fetching->values + fetch->offset;
    size_t size = fetch->value.bytes ? fetch->value.bytes : fetch->size;
    uint64_t word;
    enum read_outcome outcome =
        follow(fetching, &fetch->value, VALUE_PATH, index, fetch->item_count ? 0 : size, &word);
    if (outcome != READ_DONE)
        return outcome;
    if (fetch->item_count)
        return read_bytes(fetching, word, fetch_field_bytes(fetch), field);
    word = fetch_number_of(fetch, word);
    memcpy(field, &word, fetch->size);
    return READ_DONE;
}

/* The lowest bit of a libc++ string says whether its characters are on the heap, or follow its first byte. */
static enum read_outcome find_libcxx_characters(struct fetching *fetching, size_t index, uint64_t *address,
                                                uint64_t *count)
{
    struct progress *progress = &fetching->progress;
    struct {
        uint64_t capacity;
        uint64_t size;
        uint64_t characters;
    } string;
    if (!progress->stages[COUNT_PATH][index]) {
        enum read_outcome outcome = read_bytes(fetching, *address, sizeof string, &string);
        if (outcome != READ_DONE)
            return outcome;
        progress->words[VALUE_PATH][index] = string.capacity & 1 ? string.characters : *address + 1;
        progress->words[COUNT_PATH][index] =
            string.capacity & 1 ? string.size : (uint8_t)string.capacity >> 1;
        progress->stages[COUNT_PATH][index] = 1;
    }
    *address = progress->words[VALUE_PATH][index];
    *count = progress->words[COUNT_PATH][index];
    return READ_DONE;
}

/* Finds a string or an array. Its two paths go on together, so that they wait for the same system call. */
static enum read_outcome find_items(struct fetching *fetching, const struct fetch *fetch, size_t index,
                                    uint64_t *address, uint64_t *count)
{
    const struct fetch_path *path = &fetch->count;
    enum read_outcome outcome = follow(fetching, &fetch->value, VALUE_PATH, index, 0, address);
    if (fetch->is_libcxx_string && outcome == READ_DONE)
        return find_libcxx_characters(fetching, index, address, count);
    if (outcome == READ_FAULT || !fetch_has_count(fetch))
        return outcome;
    size_t size = path->bytes ? path->bytes : sizeof *count;
    enum read_outcome of_count = follow(fetching, path, COUNT_PATH, index, size, count);
    if (of_count != READ_DONE)
        return of_count;
    *count = extend_bits(*count, 0, (unsigned)size * 8, path->is_signed);
    uint64_t factor = 1;
    const struct fetch_path other = {.source = FETCH_ARGUMENT, .number = fetch->count_factor - 1};
    if ((fetch->count_factor && !read_source(fetching, &other, &factor)) ||
        __builtin_mul_overflow(*count, factor, count))
        return READ_FAULT;
    /* Many functions take -1 to mean that a string ends at its NUL. */
    return (int64_t)*count < 0 && !fetch->ends_at_nul ? READ_FAULT : outcome;
}

/* A string that has a count may hold NULs, but its field ends at the first. So they are spelt out. */
static __attribute__((noinline)) uint32_t add_altered_text(struct ftrail_tail *tail, struct span text,
                                                           bool is_cut)
{
    char copy[STRING_MAX_BYTES + sizeof ESCAPED_NUL];
    size_t length = 0;
    size_t at = 0;
    for (; at < text.length && length < STRING_MAX_BYTES; at++) {
        char c = LOAD(text.start[at]);
        size_t size = c ? 1 : strlen(ESCAPED_NUL);
        memcpy(copy + length, c ? &c : ESCAPED_NUL, size);
        length += size;
    }
    copy[length] = '\0';
    if (is_cut || length >= STRING_MAX_BYTES)
        memcpy(copy + STRING_MAX_BYTES - sizeof TAIL_CUT_MARK, TAIL_CUT_MARK, sizeof TAIL_CUT_MARK);
    return tail_add_string(tail, copy, SIZE_MAX);
}

static enum read_outcome add_text(struct fetching *fetching, uintptr_t address, uint64_t count,
                                  bool has_count, uint32_t *location)
{
    struct span text;
    enum read_outcome outcome =
        memory_reader_view(&fetching->reader, address, min_u64(count, STRING_MAX_BYTES), !has_count, &text);
    if (outcome != READ_DONE)
        return outcome;
    bool is_cut = text.length == STRING_MAX_BYTES;
    *location = is_cut || (has_count && span_find(text, '\0') < text.length)
                    ? add_altered_text(&fetching->tail, text, is_cut)
                    : tail_add_string(&fetching->tail, text.start, text.length);
    return READ_DONE;
}

/* An array takes no more than its share of the room that is left. */
static enum read_outcome add_array(struct fetching *fetching, uintptr_t address, uint64_t count,
                                   size_t item_size, uint32_t *location)
{
    struct ftrail_tail *tail = &fetching->tail;
    size_t share = excess_over(tail->limit, round_up(tail->size, item_size)) / tail->fields_left;
    count = min_u64(count, min_u64(FETCH_MAX_ITEMS, share / item_size));
    struct span items;
    enum read_outcome outcome =
        memory_reader_view(&fetching->reader, address, count * item_size, false, &items);
    if (outcome != READ_DONE)
        return outcome;
    *location = tail_add_array(tail, count, item_size);
    if (*location)
        memcpy(tail->record + (*location & UINT16_MAX), items.start, items.length);
    return READ_DONE;
}

/* No caller can have left a constant unwritten, if the way to it has led through no other memory. */
static bool is_constant_text(const struct fetch *fetch, uintptr_t address)
{
    return fetch->value.step_count == 1 && !fetch->count.step_count && !fetch->is_libcxx_string &&
           (!address || constants_hold(address));
}

static enum read_outcome fetch_dynamic(struct fetching *fetching, const struct fetch *fetch, size_t index)
{
    struct ftrail_tail *tail = &fetching->tail;
    bool is_name = fetch->value.source == FETCH_THREAD_NAME;
    bool is_text = fetch->style == FETCH_STRING;
    uint64_t address = UINT64_MAX;
    uint64_t count = STRING_MAX_BYTES;
    uint32_t location = 0;
    enum read_outcome outcome = is_name ? READ_DONE : find_items(fetching, fetch, index, &address, &count);
    if (outcome == READ_DONE && fetch->may_be_null && !address)
        outcome = READ_FAULT;
    if (is_name)
        location = tail_add_string(tail, fetching->inputs->thread->name, THREAD_NAME_BYTES);
    else if (outcome == READ_DONE && is_text)
        outcome =
            add_text(fetching, address, count,
                     (fetch_has_count(fetch) && !fetch->ends_at_nul) || fetch->is_libcxx_string, &location);
    else if (outcome == READ_DONE)
        outcome = add_array(fetching, address, count, fetch->size, &location);
    if (outcome == READ_FAULT && is_text)
        location = tail_add_string(
            tail, fetch->may_be_null && !address ? FETCHED_NULL_TEXT : FETCHED_FAULT_TEXT, SIZE_MAX);
    else if (outcome == READ_FAULT)
        location = tail_add_array(tail, 0, 1);
    /* The second NUL lifts the mark (event/print/stale.h). */
    if (fetch->may_be_stale && is_text && location && tail->size < tail->limit &&
        is_constant_text(fetch, address)) {
        tail->record[tail->size++] = '\0';
        location += 1 << 16;
    }
    memcpy(fetching->values + fetch->offset, &location, sizeof location);
    return outcome;
}

size_t fetch_values(const struct fetch_inputs *inputs, const struct fetch *fetches, size_t count,
                    char *record, size_t start, size_t most_bytes)
{
    size_t fixed_bytes = round_up(fetches_fixed_bytes(fetches, count), sizeof(uint64_t));
    memset(record + start, 0, fixed_bytes + sizeof(uint64_t));
    struct fetching fetching;
    fetching.inputs = inputs;
    fetching.values = record + start;
    fetching.tail = (struct ftrail_tail){
        record, start + fixed_bytes, start + min_u64(most_bytes, fixed_bytes + FTRAIL_DYNAMIC_MAX_BYTES), 0};
    memset(fetching.progress.stages, 0, sizeof fetching.progress.stages);
    memory_reader_init(
        &fetching.reader,
        (struct reading_place){inputs->thread, inputs->registers[DWARF_STACK_POINTER], inputs->function},
        fetches);
    for (size_t i = 0; i < count; i++)
        fetching.tail.fields_left += fetch_is_dynamic(&fetches[i]);
    uint32_t faults = 0;
    for (uint64_t unfinished = (UINT64_C(1) << count) - 1; unfinished;) {
        for (uint64_t left = unfinished; left; left &= left - 1) {
            size_t i = (size_t)__builtin_ctzll(left);
            enum read_outcome outcome = fetch_is_dynamic(&fetches[i])
                                            ? fetch_dynamic(&fetching, &fetches[i], i)
                                            : fetch_number(&fetching, &fetches[i], i);
            unfinished &= ~((uint64_t)(outcome != READ_LATER) << i);
            faults |= (uint32_t)(outcome == READ_FAULT) << i;
        }
        if (unfinished)
            memory_reader_load(&fetching.reader);
    }
    memory_reader_deinit(&fetching.reader);
    memcpy(record + start, &faults, sizeof faults);
    return fetching.tail.size;
}

bool fetch_memory(const struct thread *thread, uintptr_t stack_pointer, uintptr_t address, size_t size,
                  void *out)
{
    return memory_read((struct reading_place){thread, stack_pointer, 0}, address, size, out);
}
