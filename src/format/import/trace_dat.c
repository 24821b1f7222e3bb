#include "format/import/trace_dat.h"

#include "collect/tracefs/formats.h"
#include "collect/tracefs/raw.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#ifndef HAVE_LIBTRACECMD

int trace_dat_import(struct log *log, int fd, struct error *error)
{
    (void)log;
    (void)fd;
    return FAIL(error, ENOTSUP,
                "it is a trace.dat, and this ftrail was built without libtracecmd 1.3 or later; give its "
                "'trace-cmd report' instead");
}

#else

#include <trace-cmd.h>

#define ARGUMENTS_MAX 8

struct dat_event {
    struct kernel_format converted;
    uint16_t id; /* 0 until its first record */
};

struct dat_reader {
    struct log *log;
    ARRAY(struct dat_event) events;
    uint64_t unknown;
};

static struct span function_at(const struct kernel_record *record, uint64_t address, char room[32])
{
    const char *name = tep_find_function(record->event->tep, address);
    snprintf(room, 32, "0x%" PRIx64, address);
    return span_of(name ? name : room);
}

static uint32_t function_in(struct log *log, const struct kernel_record *record, const char *field)
{
    char room[32];
    return name_table_number(&log->functions,
                             function_at(record, (uint64_t)kernel_record_number(record, field), room));
}

/* The size of a long in the traced kernel, which is that of the field that counts a page's bytes. */
static size_t long_bytes(const struct kernel_record *record)
{
    return tep_get_header_page_size(record->event->tep) == sizeof(uint32_t) ? sizeof(uint32_t)
                                                                            : sizeof(uint64_t);
}

/* The registers that func-args and funcgraph-args add to the end of a record. */
static struct span arguments_of(const struct kernel_record *record)
{
    const struct tep_format_field *field = tep_find_field(record->event, "args");
    return span_after(record->raw, min_u64(field ? (size_t)field->offset : SIZE_MAX, record->raw.length));
}

static void add_stack(struct log *log, const struct kernel_record *record, struct item item)
{
    const struct tep_format_field *callers = tep_find_field(record->event, "caller");
    log_add_event(log, item, EVENT_ID_STACK, (uint32_t[2]){0},
                  offsetof(struct stack_payload, return_addresses));
    uint64_t count =
        tep_find_field(record->event, "size") ? (uint64_t)kernel_record_number(record, "size") : UINT64_MAX;
    size_t width = long_bytes(record);
    for (size_t at = callers ? (size_t)callers->offset : SIZE_MAX;
         count-- && range_fits(at, width, record->raw.length); at += width) {
        uint64_t address = integer_at(record->raw.start + at, width, false);
        char room[32];
        if (address == TRAMPOLINE_ADDRESS)
            log_extend_stack(log, span_of(TRAMPOLINE_NAME));
        else if (address && address != UINT64_MAX >> (64 - 8 * width))
            log_extend_stack(log, function_at(record, address, room));
    }
}

static void add_hwlat(struct log *log, const struct kernel_record *record, struct item item)
{
    struct hwlat_payload sample = {
        .inner_us = (uint64_t)kernel_record_number(record, "duration"),
        .outer_us = (uint64_t)kernel_record_number(record, "outer_duration"),
        .steal_us = (uint64_t)kernel_record_number(record, "steal"),
        .seconds = kernel_record_number(record, "tv_sec"),
        .nanoseconds = kernel_record_number(record, "tv_nsec"),
        .smi_count = (uint32_t)kernel_record_number(record, "smi_count"),
        .number = (uint32_t)kernel_record_number(record, "seqnum"),
        .count = (uint32_t)kernel_record_number(record, "count"),
    };
    log_add_event(log, item, EVENT_ID_HWLAT, &sample, sizeof sample);
}

static void take_exit_fields(struct log *log, const struct kernel_record *record, struct item *item)
{
    /*
     * Only ftrail's export has "no_retval", since only it mixes calls that have a result with calls that do
     * not.
     */
    item->has_result = tep_find_field(record->event, "retval") && !kernel_record_number(record, "no_retval");
    item->result = (uint64_t)kernel_record_number(record, "retval");
    log->has_results |= item->has_result;
    log_note_overruns(log, item->thread, (uint32_t)kernel_record_number(record, "overrun"));
}

static void add_call(struct log *log, const struct kernel_record *record, struct item item)
{
    struct call_details details = {.function = function_in(log, record, "ip"),
                                   .repeats = (uint32_t)kernel_record_number(record, "count"),
                                   .since_last = (uint64_t)kernel_record_number(record, "top_delta_ts")
                                                     << 32 |
                                                 (uint32_t)kernel_record_number(record, "bottom_delta_ts")};
    details.caller = function_in(log, record, "parent_ip");
    char text[ARGUMENTS_MAX * sizeof ", 0x0123456789abcdef"] = "";
    size_t width = long_bytes(record);
    struct span words = arguments_of(record);
    for (size_t at = 0; at + width <= min_u64(words.length, ARGUMENTS_MAX * width); at += width)
        sprintf(text + strlen(text), "%s0x%" PRIx64, at ? ", " : "",
                integer_at(words.start + at, width, false));
    log_add_call(log, item, details, span_of(text));
}

/*
 * Adds a printed message. Its text starts with the name of the function that printed it, unless it is a
 * driver's own event for Android's markers.
 */
static void add_print(struct log *log, const struct kernel_record *record, struct tep_record *raw,
                      struct item item)
{
    struct trace_seq text;
    trace_seq_init(&text);
    tep_print_event(record->event->tep, &text, raw, "%s", TEP_PRINT_INFO);
    struct span all = {text.buffer, text.len};
    all.length -= all.length && all.start[all.length - 1] == '\n';
    struct span name = {all.start, span_find(all, ':')};
    if (strcmp(record->event->system, "ftrace") == 0)
        log_add_text_event(log, item, name, EVENT_IS_PRINTK,
                           span_after(all, min_u64(name.length + strlen(": "), all.length)));
    else
        log_add_text_event(log, item, span_of(record->event->name), 0, all);
    trace_seq_destroy(&text);
}

/* Adds a record that one of the kernel's tracers wrote. Returns false for any other event. */
static bool add_tracers_record(struct log *log, const struct kernel_record *record, struct tep_record *raw,
                               struct item item)
{
    struct span name = span_of(record->event->name);
    bool is_entry = span_is(name, "funcgraph_entry") || span_is(name, "fgraph_retaddr_entry");
    if (is_entry || span_is(name, "funcgraph_exit")) {
        item.kind = is_entry ? ITEM_ENTRY : ITEM_EXIT;
        item.name = function_in(log, record, "func");
        item.depth = (uint16_t)kernel_record_number(record, "depth");
        item.value = excess_over((uint64_t)kernel_record_number(record, "rettime"),
                                 (uint64_t)kernel_record_number(record, "calltime"));
        if (is_entry)
            log->dropped_arguments += arguments_of(record).length >= long_bytes(record);
        else
            take_exit_fields(log, record, &item);
        log_add(log, item);
    } else if (span_is(name, "function") || span_is(name, "func_repeats")) {
        add_call(log, record, item);
    } else if (span_is(name, "kernel_stack") || span_is(name, "user_stack")) {
        add_stack(log, record, item);
    } else if (span_is(name, "hwlat")) {
        add_hwlat(log, record, item);
    } else if (span_is(name, "print") || span_is(name, "bprint") || span_is(name, "bputs")) {
        add_print(log, record, raw, item);
    } else {
        return false;
    }
    return true;
}

static int take_record(struct tracecmd_input *input, struct tep_record *raw, int cpu, void *context)
{
    (void)cpu;
    struct dat_reader *reader = context;
    struct log *log = reader->log;
    struct tep_handle *tep = tracecmd_get_tep(input);
    struct kernel_record record = {.event = tep_find_event_by_record(tep, raw),
                                   .raw = {raw->data, (size_t)raw->size}};
    log->uncounted_losses += raw->missed_events < 0;
    if (raw->missed_events)
        log_add(log, (struct item){.kind = ITEM_LOST,
                                   .cpu = (uint16_t)raw->cpu,
                                   .value = raw->missed_events < 0
                                                ? 1
                                                : min_u64((uint64_t)raw->missed_events, LOG_MAX_LOSS)});
    reader->unknown += !record.event;
    if (!record.event)
        return 0;
    int tid = tep_data_pid(tep, raw);
    struct item item = {
        .time = raw->ts,
        .cpu = (uint16_t)raw->cpu,
        .context =
            (uint16_t)((uint8_t)tep_data_flags(tep, raw) | (uint8_t)tep_data_preempt_count(tep, raw) << 8),
        .thread =
            log_thread(log, (uint32_t)tid, 0, span_of(tep_data_comm_from_pid(tep, tid)), (uint16_t)raw->cpu),
    };
    if (strcmp(record.event->system, "ftrace") == 0 && add_tracers_record(log, &record, raw, item))
        return log->is_full ? -1 : 0;
    if (strcmp(record.event->name, "tracing_mark_write") == 0) {
        add_print(log, &record, raw, item);
        return log->is_full ? -1 : 0;
    }

    struct dat_event *event = ARRAY_AT(reader->events, (uint16_t)record.event->id);
    if (!event->converted.event &&
        kernel_format_init(&event->converted, record.event, record.event->system) == 0)
        event->id = log_event_id(log, &event->converted.format);
    reader->unknown += !event->id;
    if (event->id) {
        _Alignas(uint64_t) uint8_t bytes[FTRAIL_RECORD_MAX_BYTES];
        struct event_record converted = kernel_record_convert(&event->converted, record.raw, true, bytes);
        log_add_event(log, item, event->id, converted.bytes + FTRAIL_COMMON_BYTES,
                      converted.size - FTRAIL_COMMON_BYTES);
    }
    return log->is_full ? -1 : 0;
}

int trace_dat_import(struct log *log, int fd, struct error *error)
{
    tracecmd_set_loglevel(TEP_LOG_NONE);
    struct tracecmd_input *top = tracecmd_open_fd(fd, TRACECMD_FL_LOAD_NO_PLUGINS);
    if (!top)
        return FAIL(error, EINVAL, "it is a trace.dat that is cut short, damaged, or of a version after 7");
    if (tep_is_file_bigendian(tracecmd_get_tep(top)))
        return FAIL(error, EINVAL,
                    "it is a trace.dat from a big-endian machine; give its 'trace-cmd report' instead");
    ARRAY(struct tracecmd_input *) inputs = {0};
    ARRAY_PUSH(inputs, top);
    for (int i = 0; i < tracecmd_buffer_instances(top); i++) {
        struct tracecmd_input *instance = tracecmd_buffer_instance_handle(top, i);
        if (instance)
            ARRAY_PUSH(inputs, instance);
    }
    struct dat_reader reader = {.log = log};
    log->has_durations = true;
    tracecmd_iterate_events_multi(inputs.items, (int)inputs.count, take_record, &reader);
    log->unplaced_losses += reader.unknown;
    if (reader.unknown)
        ARRAY_PUSH(log->remarks,
                   string_format("%" PRIu64 " records were skipped: their formats are missing or too large",
                                 reader.unknown));
    for (size_t id = 0; id < reader.events.capacity; id++)
        kernel_format_deinit(&reader.events.items[id].converted);
    free(reader.events.items);
    while (inputs.count)
        tracecmd_close(inputs.items[--inputs.count]);
    free(inputs.items);
    return log->items.count ? 0 : FAIL(error, EINVAL, "it is a trace.dat with no records");
}

#endif
