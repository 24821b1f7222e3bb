#include "views/kernel_pages.h"

#include "base/text.h"
#include "read/results.h"
#include "views/call_text.h"
#include "views/kernel_formats.h"
#include "views/locations.h"

#include <inttypes.h>

#define FUNCTIONS_ADDRESS UINT64_C(0xffffffff81000000)
/* A trace_printk() is shown under the name of its function, which its event carries. */
#define PRINTERS_ADDRESS UINT64_C(0xffffffffa0000000)
#define SYMBOL_BYTES 16

#define TYPE_BITS 5
#define DELTA_BITS 27
#define LONGEST_SHORT_RECORD (28 * 4)
#define TYPE_TIME_EXTEND 30
/* In a page's size word: records were lost before it, and their number follows its data. */
#define MISSED_AND_STORED (UINT64_C(3) << 30)
/* This leaves room in a page for that number, for a record's two words of header, and for an extension of its
 * time. */
#define PAGE_SPARE_BYTES 24

struct page_view {
    struct sink sink;
    struct trace *trace;
    struct output *output;
    bool is_export;
    size_t page_bytes;
    uint64_t time; /* of the last record */
    uint64_t lost; /* how many records were lost before this page */
    struct {
        uint64_t time;
        uint64_t size;
        uint8_t data[SUB_BUFFER_MAX_BYTES - KERNEL_PAGE_HEADER_BYTES];
    } page;
};

void kernel_pages_flush(struct sink *sink)
{
    struct page_view *view = (struct page_view *)sink;
    if (!view->page.size)
        return;
    view->lost = min_u64(view->lost, INT32_MAX); /* libtraceevent keeps it in an int */
    memcpy(view->page.data + view->page.size, &view->lost, sizeof view->lost);
    view->page.size |= view->lost ? MISSED_AND_STORED : 0;
    view->output->end = put_bytes(output_line(view->output), (const char *)&view->page, view->page_bytes);
    memset(&view->page, 0, view->page_bytes);
    view->lost = 0;
}

static void add_word(struct page_view *view, uint32_t word)
{
    memcpy(view->page.data + view->page.size, &word, sizeof word);
    view->page.size += sizeof word;
}

static uint64_t timestamp_of(const struct page_view *view, uint64_t ticks)
{
    return trace_has_seconds(view->trace) ? timeline_ns(&view->trace->timeline, ticks) : ticks;
}

/* `fields` are those after the common ones. */
static void add_record(struct page_view *view, const struct event *event, uint64_t ticks, uint16_t id,
                       const void *fields, size_t size)
{
    size_t room = view->page_bytes - KERNEL_PAGE_HEADER_BYTES - PAGE_SPARE_BYTES;
    size = min_u64(size, room - FTRAIL_COMMON_BYTES);
    size_t length = FTRAIL_COMMON_BYTES + round_up(size, sizeof(uint32_t));
    if (view->page.size + length > room)
        kernel_pages_flush(&view->sink);
    uint64_t time = max_u64(timestamp_of(view, ticks), view->time);
    if (!view->page.size)
        view->page.time = view->time = time;
    uint64_t delta = time - view->time;
    view->time = time;
    if (delta >> DELTA_BITS) {
        add_word(view, (uint32_t)delta << TYPE_BITS | TYPE_TIME_EXTEND);
        add_word(view, (uint32_t)(delta >> DELTA_BITS));
        delta = 0;
    }
    add_word(view,
             (uint32_t)delta << TYPE_BITS | (length <= LONGEST_SHORT_RECORD ? (uint32_t)length / 4 : 0));
    if (length > LONGEST_SHORT_RECORD)
        add_word(view, (uint32_t)(length + sizeof(uint32_t)));
    add_word(view, id | (uint32_t)event->context << 16);
    add_word(view, event->task->tid);
    memcpy(view->page.data + view->page.size, fields, size);
    view->page.size += length - FTRAIL_COMMON_BYTES;
}

static uint64_t address_of(uint32_t function)
{
    return FUNCTIONS_ADDRESS + (uint64_t)function * SYMBOL_BYTES;
}

uint64_t kernel_function_at(uint64_t address)
{
    return (address - FUNCTIONS_ADDRESS) / SYMBOL_BYTES;
}

/* Adds a marker that comes from ftrail itself. */
static void add_remark(struct page_view *view, const struct event *event, uint64_t ticks, const char *text)
{
    struct {
        uint64_t address;
        char text[2 * KB];
    } print = {PRINTERS_ADDRESS, ""};
    snprintf(print.text, sizeof print.text, "%.*s\n", (int)sizeof print.text - 2, text);
    add_record(view, event, ticks, EVENT_ID_PRINT, &print, sizeof print.address + strlen(print.text) + 1);
}

/* Says in a marker that a duration is not exact, because trace-cmd's graph shows no field of an exit that
 * could say so. */
static void mark_duration(struct page_view *view, const struct event *event)
{
    if (event->flags & EVENT_UNTIMED) {
        add_remark(view, event, event_end(event), "that call was not timed");
        return;
    }
    AUTO_FREE char *text =
        string_format("that duration is %s", mark_text(mark_of(FIGURE_TOTAL, event->reasons)).text);
    add_remark(view, event, event_end(event), text);
}

/* trace-cmd shows no arguments unless it has the kernel's own types, so an export gives them in a marker. */
static void note_values(struct page_view *view, const struct event *event, uint64_t ticks, bool is_result)
{
    char text[sizeof "returns " + CALL_TEXT_MAX_BYTES];
    struct call_values values = call_values_of(event);
    char *start = stpcpy(text, is_result ? "returns " : "");
    char *end = is_result ? put_typed_result(start, &view->trace->symbols, &values)
                          : put_arguments(start, &view->trace->symbols, &values);
    *end = '\0';
    if (end > start)
        add_remark(view, event, ticks, text);
}

static void add_call(struct page_view *view, const struct event *event)
{
    struct {
        uint64_t function;
        uint32_t depth;
        uint32_t overrun;
        uint64_t entered;
        uint64_t left;
        uint64_t result;
        uint32_t lacks_result;
    } __attribute__((packed)) call = {.function = address_of(event->function), .depth = event->depth};
    if (event->kind != EVENT_EXIT)
        add_record(view, event, event->time, KERNEL_ID_GRAPH_ENTRY, &call,
                   offsetof(__typeof__(call), overrun));
    bool has_values = view->is_export && (event->flags & EVENT_HAS_VALUES);
    if (UNLIKELY(has_values) && (event->kind != EVENT_EXIT || (event->flags & EVENT_ENTRY_UNSEEN)))
        note_values(view, event, event->time, false);
    if (event->kind == EVENT_ENTRY || (event->flags & EVENT_EXIT_UNSEEN))
        return;
    uint64_t end = event_end(event);
    if (UNLIKELY(has_values))
        note_values(view, event, end, true);
    call.entered = timestamp_of(view, excess_over(end, event->duration));
    call.left = timestamp_of(view, end);
    struct call_result result = {0};
    call.lacks_result = !results_read(&view->trace->symbols, event, &result);
    call.result = result.bits;
    add_record(view, event, end, KERNEL_ID_GRAPH_EXIT, &call,
               view->is_export && kernel_export_has_results(view->trace)
                   ? sizeof call
                   : offsetof(__typeof__(call), result));
    if (UNLIKELY(event->reasons) && view->is_export && trace_has_durations(view->trace))
        mark_duration(view, event);
}

static void add_function(struct page_view *view, const struct event *event)
{
    uint32_t caller =
        symbols_locate_caller(&view->trace->symbols, event->task->image, event->caller).function;
    struct call_details details = event_call_details(event);
    struct {
        uint64_t addresses[2];
        uint32_t repeats;
        uint32_t since_last[2];
    } __attribute__((packed))
    call = {{address_of(event->function), caller ? address_of(caller) : event->caller},
            details.repeats,
            {(uint32_t)(details.since_last >> 32), (uint32_t)details.since_last}};
    if (details.repeats)
        add_record(view, event, event->time, kernel_repeats_event.id, &call, sizeof call);
    else
        add_record(view, event, event->time, KERNEL_ID_FUNCTION, &call, sizeof call.addresses);
    if (view->is_export && (event->flags & EVENT_HAS_VALUES))
        note_values(view, event, event->time, false);
}

/* A stack has room for at least eight addresses, and the unused ones are all ones. */
static void add_stack(struct page_view *view, const struct event *event)
{
    struct stack_locations stack;
    locate_stack(&view->trace->symbols, event, &stack);
    uint64_t words[1 + COUNT_OF(stack.items) + 1];
    memset(words, 0xff, sizeof words);
    words[0] = stack.count;
    for (size_t i = 0; i < stack.count; i++)
        words[1 + i] = stack.items[i].function ? address_of(stack.items[i].function) : stack.items[i].address;
    add_record(view, event, event->time, EVENT_ID_STACK, words,
               (1 + max_u64(stack.count, 8)) * sizeof *words);
}

/* Writes the event's text as "report" prints it, cut between characters to fit `size` bytes with its NUL.
 * Returns its length. */
static size_t put_escaped_text(const struct page_view *view, struct event_type *type,
                               const struct event *event, char *to, size_t size)
{
    char text[EVENT_TEXT_MAX_BYTES];
    char escaped[4 * EVENT_TEXT_MAX_BYTES];
    size_t length =
        (size_t)(text_put_escaped(escaped, located_event_text(&view->trace->symbols, type, event, text)) -
                 escaped);
    if (length >= size) {
        for (length = size - sizeof "..."; (escaped[length] & 0xc0) == 0x80;)
            length--;
        length = (size_t)(PUT_LITERAL(escaped + length, "...") - escaped);
    }
    *put_bytes(to, escaped, length) = '\0';
    return length;
}

/* trace-cmd's plugin for the scheduler prints tasks' names straight from their fields. Those have no room for
 * escapes, so unprintable bytes become '?'. */
static void mask_task_name(const struct event_format *format, const struct catalog_field *field,
                           uint8_t *record, size_t size)
{
    struct span name = span_of(format->strings + field->name);
    if (field->shape != FTRAIL_SHAPE_ARRAY || !range_fits(field->offset, field->size, size) ||
        !span_is(span_after(name, excess_over(name.length, strlen("comm"))), "comm"))
        return;
    char *at = (char *)record + field->offset;
    for (const char *end = at + strnlen(at, field->size); at < end;) {
        size_t length = text_printable_bytes(span_between(at, end));
        if (!length)
            *at = '?';
        at += length ? length : 1;
    }
}

static void add_event_with_text(struct page_view *view, struct event_type *type, const struct event *event)
{
    uint8_t record[KERNEL_PAGE_BYTES - KERNEL_PAGE_HEADER_BYTES - PAGE_SPARE_BYTES] = {0};
    size_t size = min_u64(event->record.size, FTRAIL_RECORD_MAX_BYTES + FTRAIL_COMMON_BYTES);
    uint8_t *moved = record + KERNEL_TEXT_LOCATION_BYTES;
    record_copy(event->record, moved, size);
    const struct catalog_field *fields = type->format.fields;
    for (const struct catalog_field *field = fields; field < fields + type->format.head->field_count;
         field++) {
        mask_task_name(&type->format, field, moved, size);
        if (field->shape == FTRAIL_SHAPE_DYNAMIC && range_fits(field->offset, sizeof(uint32_t), size))
            memcpy(moved + field->offset,
                   &(uint32_t){(uint32_t)integer_at(moved + field->offset, sizeof(uint32_t), false) +
                               KERNEL_TEXT_LOCATION_BYTES},
                   sizeof(uint32_t));
    }

    size_t start = size + KERNEL_TEXT_LOCATION_BYTES;
    size_t length = put_escaped_text(view, type, event, (char *)record + start, sizeof record - start) + 1;
    memcpy(record + FTRAIL_COMMON_BYTES, &(uint32_t){(uint32_t)(length << 16 | start)}, sizeof(uint32_t));
    add_record(view, event, event->time, (uint16_t)event->function, record + FTRAIL_COMMON_BYTES,
               start + length - FTRAIL_COMMON_BYTES);
}

static void add_event(struct page_view *view, const struct event *event)
{
    struct event_type *type = symbols_event(&view->trace->symbols, event->function);
    if (type && view->is_export && event->function >= FIRST_EVENT_ID && !event_is_printk(&type->format)) {
        add_event_with_text(view, type, event);
        return;
    }
    if (!type || !event_is_printk(&type->format)) {
        add_record(view, event, event->time, (uint16_t)event->function,
                   event->record.bytes + FTRAIL_COMMON_BYTES, event->record.size - FTRAIL_COMMON_BYTES);
        return;
    }
    struct {
        uint64_t address;
        char text[EVENT_TEXT_MAX_BYTES];
    } print;
    print.address = PRINTERS_ADDRESS + (uint64_t)event->function * SYMBOL_BYTES;
    size_t length = view->is_export
                        ? put_escaped_text(view, type, event, print.text, FTRAIL_RECORD_MAX_BYTES)
                        : min_u64(located_event_text(&view->trace->symbols, type, event, print.text).length,
                                  FTRAIL_RECORD_MAX_BYTES);
    memcpy(print.text + length, "\n", sizeof "\n");
    add_record(view, event, event->time, EVENT_ID_PRINT, &print, sizeof print.address + length + sizeof "\n");
}

static void take(struct sink *sink, const struct event *event)
{
    struct page_view *view = (struct page_view *)sink;
    if (event->kind <= EVENT_CALL) {
        add_call(view, event);
    } else if (event->kind == EVENT_RECORD) {
        if (event->function == EVENT_ID_STACK)
            add_stack(view, event);
        else
            add_event(view, event);
    } else if (event->kind == EVENT_FUNCTION) {
        add_function(view, event);
    } else if (event->kind == EVENT_LOST) {
        kernel_pages_flush(sink);
        view->lost += event->lost;
    }
}

void kernel_pages_add_last_loss(struct sink *sink, uint64_t ticks)
{
    struct page_view *view = (struct page_view *)sink;
    if (view->lost && !view->page.size)
        add_remark(view, &(struct event){.task = &(struct task){0}}, ticks, "the trace ends");
}

void kernel_pages_add_quality(struct sink *sink, uint64_t ticks, struct mark mark)
{
    AUTO_FREE char *text = string_format("this trace is %s", mark_text(mark).text);
    if (mark.quality)
        add_remark((struct page_view *)sink, &(struct event){.task = &(struct task){0}}, ticks, text);
}

struct sink *kernel_pages_create(struct trace *trace, struct output *output, size_t page_bytes,
                                 bool is_export)
{
    struct page_view *view = allocate_zeroed(1, sizeof *view);
    view->sink.take = take;
    view->trace = trace;
    view->output = output;
    view->page_bytes = page_bytes;
    view->is_export = is_export;
    return &view->sink;
}

void kernel_pages_destroy(struct sink *sink)
{
    free(sink);
}

/* Readers cut a name at its first blank. */
static void print_symbol(FILE *out, uint64_t address, const char *name, size_t length)
{
    fprintf(out, "%016" PRIx64 " T ", address);
    for (size_t i = 0; i < length; i++)
        fputc(name[i] == ' ' ? '_' : name[i], out);
    fprintf(out, "%s%s\n", name[length] ? "\t" : "", name + length + (name[length] != '\0'));
}

void kernel_symbols_print(struct symbols *symbols, FILE *out)
{
    for (uint32_t id = 0; id < symbols->id_limit; id++) {
        const struct label *label = symbols_label(symbols, id);
        if (!id || label != symbols->labels)
            print_symbol(out, address_of(id), label->text, label->name_length);
    }
    print_symbol(out, PRINTERS_ADDRESS, "ftrail", strlen("ftrail"));
    for (uint32_t id = 1; id < EVENT_ID_LIMIT; id++) {
        const struct event_type *type = symbols_event(symbols, id);
        if (type && event_is_printk(&type->format))
            print_symbol(out, PRINTERS_ADDRESS + (uint64_t)id * SYMBOL_BYTES, type->label,
                         strlen(type->label));
    }
    /* This name only marks where the one before it ends. */
    print_symbol(out, PRINTERS_ADDRESS + (uint64_t)EVENT_ID_LIMIT * SYMBOL_BYTES, "_etext", strlen("_etext"));
}
