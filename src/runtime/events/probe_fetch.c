#include "runtime/events/probe_fetch.h"

#include "arch/call.h"
#include "arch/vectors.h"
#include "base/pages.h"
#include "base/system_call.h"
#include "event/probe/format.h"
#include "runtime/events/probe_points.h"
#include "runtime/events/state.h"
#include "runtime/events/tail.h"
#include "runtime/hooks/stubs.h"
#include "runtime/unwind/walk.h"

#include <string.h>
#include <sys/uio.h>

#define FAULT_TEXT "(fault)"
#define STRING_MAX_BYTES 1024
#define STRING_STEP_BYTES 256
#define RECORD_BYTES (PROBE_FIXED_MAX_BYTES + FTRAIL_DYNAMIC_MAX_BYTES + 64)

struct kept_arguments {
    uint64_t entered; /* of the frame that they belong to */
    uintptr_t words[ARGUMENT_REGISTER_COUNT];
    uint64_t reals[VECTOR_ARGUMENT_COUNT];
    uintptr_t stack[FETCH_KEPT_STACK_WORDS];
    size_t stack_count;
};

/* Only the pages that are used take memory. */
#define KEPT_BYTES (sizeof(struct kept_arguments) * SHADOW_STACK_COUNT * SHADOW_STACK_FRAMES)

void fetch_prepare_arguments(void)
{
    if (!events_state.kept_arguments)
        STORE_RELEASE(events_state.kept_arguments, pages_create(KEPT_BYTES));
}

static struct kept_arguments *arguments_of(const struct frame *frame)
{
    struct kept_arguments *kept = LOAD_ACQUIRE(events_state.kept_arguments);
    size_t index = shadow_stack_index(frame);
    if (!kept || index >= SHADOW_STACK_COUNT)
        return NULL;
    return &kept[index * SHADOW_STACK_FRAMES + (size_t)(frame - runtime.trail.shadow_stacks[index].frames)];
}

struct probed_call {
    const struct thread *thread;
    const struct point *point;
    const struct hooked_call *hooked;
    const struct kept_arguments *arguments; /* at a return; NULL if they were not kept */
};

/*
 * The kernel does the reading, so even memory that another thread unmaps meanwhile cannot crash the program.
 */
static bool read_memory(const struct probed_call *call, uintptr_t address, size_t size, void *out)
{
    if (LOAD(runtime.confined))
        return false;
    long result = SYSTEM_CALL(SYS_process_vm_readv, call->thread->tid, (long)&(struct iovec){out, size}, 1,
                              (long)&(struct iovec){(void *)address, size}, 1);
    if (result >= 0 || result == -EFAULT)
        return result == (long)size;
    /* A sandbox or an emulator may refuse that system call. */
    return page_is_readable(address) && page_is_readable(address + size - 1) &&
           memcpy(out, (const void *)address, size);
}

/* The stack may end right above the return address, so no more of it is read than some probe asks for. */
static size_t stack_words_wanted(uint32_t function)
{
    size_t count = 0;
    for (const struct point *point = points_first(); point; point = point->next) {
        const struct probe_definition *definition = &point->definition;
        for (size_t i = 0; LOAD_ACQUIRE(point->function) == function && i < definition->fetch_count; i++)
            if (definition->fetches[i].source == FETCH_STACK_ARGUMENT)
                count = max_u64(count, definition->fetches[i].number + 1U);
    }
    return count;
}

void fetch_keep_arguments(const struct frame *frame, const struct hooked_call *hooked)
{
    struct kept_arguments *arguments = arguments_of(frame);
    if (!arguments)
        return;
    for (unsigned i = 0; i < ARGUMENT_REGISTER_COUNT; i++)
        arguments->words[i] = arch_entry_argument(hooked, i);
    vectors_read_arguments(arguments->reals);
    size_t count = stack_words_wanted(frame->function);
    bool has_stack = count && read_memory(&(struct probed_call){.thread = thread_if_any()},
                                          call_caller_stack_pointer(hooked), count * sizeof *arguments->stack,
                                          arguments->stack);
    arguments->stack_count = has_stack ? count : 0;
    arguments->entered = frame->entered;
}

static bool read_kept(const struct kept_arguments *arguments, const struct fetch *fetch, uint64_t *value)
{
    if (!arguments || (fetch->source == FETCH_STACK_ARGUMENT && fetch->number >= arguments->stack_count))
        return false;
    if (fetch->source == FETCH_STACK_ARGUMENT)
        *value = arguments->stack[fetch->number];
    else
        *value = (fetch->source == FETCH_ARGUMENT ? arguments->words : arguments->reals)[fetch->number];
    return true;
}

static bool read_source(const struct probed_call *call, const struct fetch *fetch, uint64_t *value)
{
    bool is_return = call->point->definition.is_return;
    if (is_return && fetch_is_of_argument(fetch))
        return read_kept(call->arguments, fetch, value);
    if (fetch->source == FETCH_VECTOR || fetch->source == FETCH_REAL_ARGUMENT) {
        uint64_t reals[VECTOR_ARGUMENT_COUNT];
        vectors_read_arguments(reals);
        *value = reals[fetch->number];
    } else if (fetch->source == FETCH_ARGUMENT) {
        *value = arch_entry_argument(call->hooked, fetch->number);
    } else if (fetch->source != FETCH_REGISTER) {
        *value = fetch->constant;
    } else if (is_return) {
        *value = arch_exit_register(call->hooked, fetch->number);
    } else {
        *value = fetch->number == DWARF_PROGRAM_COUNTER ? call->point->address
                                                        : arch_entry_register(call->hooked, fetch->number);
    }
    return true;
}

/* Gives the fetch's value. If the fetch has steps, it gives the address that the last step reads. */
static bool follow_steps(const struct probed_call *call, const struct fetch *fetch, uint64_t *value)
{
    bool works = read_source(call, fetch, value);
    for (size_t step = 0; step < fetch->step_count && works; step++) {
        *value += (uint64_t)(int64_t)fetch->offsets[step];
        works = step + 1 == fetch->step_count || read_memory(call, *value, sizeof *value, value);
    }
    return works;
}

static bool fetch_number(const struct probed_call *call, const struct fetch *fetch, char *field)
{
    uint64_t value;
    if (!follow_steps(call, fetch, &value))
        return false;
    if (fetch->item_count)
        return read_memory(call, value, (size_t)fetch->size * fetch->item_count, field);
    if (fetch->step_count && !read_memory(call, value, fetch->size, &value))
        return false;
    if (fetch->bit_count) {
        unsigned spare = 64 - fetch->bit_count;
        value <<= spare - fetch->bit_offset;
        value = fetch->style == FETCH_SIGNED ? (uint64_t)((int64_t)value >> spare) : value >> spare;
    }
    memcpy(field, &value, fetch->size);
    return true;
}

/* A string may end just before a page that cannot be read. */
static bool read_string(const struct probed_call *call, uintptr_t address, char text[STRING_MAX_BYTES])
{
    for (size_t length = 0; length < STRING_MAX_BYTES;) {
        size_t step = min_u64(min_u64(STRING_STEP_BYTES, STRING_MAX_BYTES - length),
                              SMALLEST_PAGE_BYTES - (address + length) % SMALLEST_PAGE_BYTES);
        if (!read_memory(call, address + length, step, text + length))
            return false;
        for (; step; step--)
            if (!text[length++]) // NOLINT(clang-analyzer-core.uninitialized.Branch): the kernel filled it
                return true;
    }
    memcpy(text + STRING_MAX_BYTES - sizeof TAIL_CUT_MARK, TAIL_CUT_MARK, sizeof TAIL_CUT_MARK);
    return true;
}

/* The lowest bit of a libc++ string says whether its characters are on the heap, or follow its first byte. */
static bool find_libcxx_characters(const struct probed_call *call, uint64_t *address)
{
    struct {
        uint64_t capacity;
        uint64_t size;
        uint64_t characters;
    } string = {0};
    if (!read_memory(call, *address, sizeof string, &string))
        return false;
    *address = string.capacity & 1 ? string.characters : *address + 1;
    return true;
}

static bool fetch_string(const struct probed_call *call, const struct fetch *fetch, struct ftrail_tail *tail,
                         char *field)
{
    char text[STRING_MAX_BYTES];
    uint64_t address;
    bool is_name = fetch->source == FETCH_THREAD_NAME;
    bool works = is_name || (follow_steps(call, fetch, &address) &&
                             (!fetch->is_libcxx_string || find_libcxx_characters(call, &address)) &&
                             read_string(call, address, text));
    uint32_t location = is_name ? tail_add_string(tail, call->thread->name, THREAD_NAME_BYTES)
                                : tail_add_string(tail, works ? text : FAULT_TEXT, SIZE_MAX);
    memcpy(field, &location, sizeof location);
    return works;
}

static __attribute__((noinline)) void fire(const struct probed_call *call, const struct runtime_event *event)
{
    const struct probe_definition *definition = &call->point->definition;
    const struct catalog_field *fields = event->format.fields;
    _Alignas(uint64_t) char record[RECORD_BYTES];
    memset(record, 0, event->fixed_bytes + sizeof(uint64_t));
    uintptr_t places[] = {call->point->address, stub_look_behind(arch_return_address(call->hooked))};
    memcpy(record + fields->offset, places, probe_faults_field(definition) * sizeof *places);
    fields += probe_faults_field(definition);

    struct ftrail_tail tail = {record, event->fixed_bytes, event->fixed_bytes + FTRAIL_DYNAMIC_MAX_BYTES, 0};
    for (size_t i = 0; i < definition->fetch_count; i++)
        tail.fields_left += definition->fetches[i].style == FETCH_STRING;
    uint32_t faults = 0;
    for (size_t i = 0; i < definition->fetch_count; i++) {
        const struct fetch *fetch = &definition->fetches[i];
        char *field = record + fields[1 + i].offset;
        faults |= (uint32_t) !(fetch->style == FETCH_STRING ? fetch_string(call, fetch, &tail, field)
                                                            : fetch_number(call, fetch, field))
                  << i;
    }
    memcpy(record + fields->offset, &faults, sizeof faults);
    LOAD_ACQUIRE(event->write)(&call->point->site, record, tail.size);
}

static void fire_all(struct probed_call call, uint32_t function, bool is_return)
{
    for (call.point = points_first(); call.point; call.point = call.point->next) {
        if (LOAD_ACQUIRE(call.point->function) != function || call.point->definition.is_return != is_return)
            continue;
        const struct runtime_event *event = LOAD_ACQUIRE(call.point->site.event);
        if (LOAD(event->listeners))
            fire(&call, event);
    }
}

void fetch_at_entry(struct thread *thread, uint32_t function, const struct hooked_call *hooked)
{
    fire_all((struct probed_call){thread, .hooked = hooked}, function, false);
}

void fetch_at_return(struct thread *thread, const struct frame *frame, const struct hooked_call *hooked)
{
    const struct kept_arguments *arguments = arguments_of(frame);
    fire_all((struct probed_call){thread, NULL, hooked,
                                  arguments && arguments->entered == frame->entered ? arguments : NULL},
             frame->function, true);
}

void *fetch_kept_arguments(const struct frame *frame, size_t *size)
{
    *size = sizeof(struct kept_arguments);
    return arguments_of(frame);
}
