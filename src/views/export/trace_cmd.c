/*
 * Exports a trace.dat of version 7, as trace-cmd.dat.v7(5) describes it; libtracecmd offers no writer. The
 * pages of each CPU are gathered in a file of their own, so every offset is known before the first byte goes
 * out.
 */
#include "views/export/export.h"

#include "base/io.h"
#include "views/kernel_formats.h"
#include "views/kernel_pages.h"

#include <errno.h>

enum section_id {
    SECTION_OPTIONS = 0,
    SECTION_BUFFER = 3,
    OPTION_CPU_COUNT = 8,
    SECTION_STRINGS = 15,
    SECTION_HEADERS = 16,
    SECTION_FTRACE_EVENTS,
    SECTION_EVENTS,
    SECTION_SYMBOLS,
    SECTION_PRINTK,
    SECTION_COMMANDS,
};

#define SECTION_HEADER_BYTES 16

struct cpu_pages {
    struct output *output; /* NULL until its first record */
    struct sink *sink;
    uint64_t bytes;
};

struct dat_view {
    struct sink sink;
    struct trace *trace;
    int failure;
    uint64_t last_time;
    bool drops_results;
    bool drops_arguments;
    struct cpu_pages cpus[BUFFER_MAX_CPUS];
    const struct cpu_pages *last_cpu; /* the last one to be given a record */
    struct id_map listed;             /* the tids in `commands` */
    FILE *commands;
};

/* A part of the file that is written in memory first, because its size comes before it. */
struct memory_file {
    FILE *file;
    char *bytes;
    size_t size;
};

static FILE *memory_file_open(struct memory_file *part)
{
    if (!(part->file = open_memstream(&part->bytes, &part->size)))
        abort();
    return part->file;
}

static void put_integer(FILE *out, uint64_t value, size_t size)
{
    fwrite(&value, size, 1, out);
}

static void put_string(FILE *out, const char *text)
{
    fwrite(text, strlen(text) + 1, 1, out);
}

/* Closes and frees the part, having written its size and then its bytes to `out`. */
static void put_with_size(FILE *out, struct memory_file *part, size_t size_bytes)
{
    fclose(part->file);
    put_integer(out, part->size, size_bytes);
    fwrite(part->bytes, 1, part->size, out);
    free(part->bytes);
}

static void put_section_start(FILE *out, enum section_id id)
{
    put_integer(out, id, 2);
    put_integer(out, 0, 2 + 4); /* not compressed, and described by the first string */
}

static void take(struct sink *sink, const struct event *event)
{
    struct dat_view *view = (struct dat_view *)sink;
    if (event->kind == EVENT_THREAD_END && event->task->tid &&
        !id_map_find(&view->listed, event->task->tid)) {
        id_map_add(&view->listed, event->task->tid, 0);
        fprintf(view->commands, "%u %s\n", event->task->tid, event->task->name);
    }
    if (event->kind > EVENT_LOST)
        return;
    if (event->kind != EVENT_LOST)
        view->last_time = max_u64(view->last_time, event_end(event));
    view->drops_results |=
        (event->flags & EVENT_HAS_RESULT) && !(info_options(&view->trace->info) & OPTION_GRAPH_RETVAL);
    view->drops_arguments |= event->kind == EVENT_FUNCTION && event_arguments(event).length;
    struct cpu_pages *cpu = &view->cpus[event->cpu < BUFFER_MAX_CPUS ? event->cpu : 0];
    if (!cpu->output) {
        int fd = open_scratch_file();
        if (fd < 0) {
            view->failure = fd;
            sink->done = true;
            return;
        }
        cpu->output = output_create(fd, false);
        cpu->sink = kernel_pages_create(view->trace, cpu->output, KERNEL_PAGE_BYTES, true);
    }
    cpu->sink->take(cpu->sink, event);
    if (event->kind != EVENT_LOST)
        view->last_cpu = cpu;
}

static void fill_headers(FILE *out, struct dat_view *view)
{
    (void)view;
    AUTO_FREE char *header_page = kernel_header_page(KERNEL_PAGE_BYTES);
    const char *parts[][2] = {{"header_page", header_page}, {"header_event", kernel_header_event}};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        put_string(out, parts[i][0]);
        put_integer(out, strlen(parts[i][1]), 8);
        fputs(parts[i][1], out);
    }
}

static void fill_ftrace_events(FILE *out, struct dat_view *view)
{
    put_integer(out, KERNEL_EVENT_COUNT + 1, 4);
    for (size_t i = 0; i <= KERNEL_EVENT_COUNT; i++) {
        const struct ftrace_event *event = i < KERNEL_EVENT_COUNT ? &kernel_events[i] : &kernel_repeats_event;
        struct memory_file format;
        kernel_event_print_format(kernel_event_for_export(event, view->trace), memory_file_open(&format));
        put_with_size(out, &format, 8);
    }
}

/* The format lets a system appear many times, so each event is written as a system of its own. */
static void fill_events(FILE *out, struct dat_view *view)
{
    const struct symbols *symbols = &view->trace->symbols;
    put_integer(out, symbols->events.count, 4);
    for (size_t i = 0; i < symbols->events.count; i++) {
        const struct event_format *event = &symbols->events.items[i].format;
        put_string(out, event->head->flags & EVENT_IS_TRACERS
                            ? "ftrail"
                            : without_kernel_prefix(span_of(event->system)).start);
        bool is_own = !event_is_printk(event) && event->head->id >= FIRST_EVENT_ID;
        put_integer(out, is_own, 4);
        if (!is_own)
            continue;
        struct memory_file format;
        kernel_format_print_with_text(event, memory_file_open(&format));
        put_with_size(out, &format, 8);
    }
}

static void fill_symbols(FILE *out, struct dat_view *view)
{
    struct memory_file symbols;
    kernel_symbols_print(&view->trace->symbols, memory_file_open(&symbols));
    put_with_size(out, &symbols, 4);
}

static void put_option(FILE *out, enum section_id id, uint64_t value, size_t size)
{
    put_integer(out, id, 2);
    put_integer(out, size, 4);
    put_integer(out, value, size);
}

static const char *clock_name(const struct trace *trace)
{
    if (trace_has_seconds(trace))
        return "local";
    return trace_has_durations(trace) ? COUNTER_TRACE_CLOCK : "counter";
}

static void fill_buffer_option(FILE *out, const struct dat_view *view, uint64_t section, uint64_t data)
{
    uint32_t used = 0;
    for (size_t cpu = 0; cpu < BUFFER_MAX_CPUS; cpu++)
        used += view->cpus[cpu].bytes != 0;
    put_integer(out, section, 8);
    put_string(out, "");
    put_string(out, clock_name(view->trace));
    put_integer(out, KERNEL_PAGE_BYTES, 4);
    put_integer(out, used, 4);
    for (size_t cpu = 0; cpu < BUFFER_MAX_CPUS; data += view->cpus[cpu++].bytes) {
        if (view->cpus[cpu].bytes) {
            put_integer(out, cpu, 4);
            put_integer(out, data, 8);
            put_integer(out, view->cpus[cpu].bytes, 8);
        }
    }
}

/* Writes everything that comes before the pages, and adds the offset of each section to `options`. */
static void fill_front(FILE *out, FILE *options, struct dat_view *view, struct memory_file *commands)
{
    static void (*const fillers[])(FILE *, struct dat_view *) = {fill_headers, fill_ftrace_events,
                                                                 fill_events, fill_symbols};
    fwrite("\027\010\104tracing7\0\0\010", 14, 1, out); /* little-endian, with longs of 8 bytes */
    put_integer(out, KERNEL_PAGE_BYTES, 4);
    put_string(out, "none");
    put_string(out, "");
    put_integer(out, 0, 8); /* where the options are */
    for (enum section_id id = SECTION_HEADERS; id <= SECTION_COMMANDS; id++) {
        struct memory_file section;
        memory_file_open(&section);
        if (id == SECTION_COMMANDS)
            put_with_size(section.file, commands, 8);
        else if (id == SECTION_PRINTK)
            put_integer(section.file, 0, 4);
        else
            fillers[id - SECTION_HEADERS](section.file, view);
        put_option(options, id, (uint64_t)ftell(out), 8);
        put_section_start(out, id);
        put_with_size(out, &section, 8);
    }
}

static void copy_pages(struct dat_view *view, struct output *output)
{
    for (struct cpu_pages *cpu = view->cpus; cpu < view->cpus + BUFFER_MAX_CPUS; cpu++) {
        for (uint64_t at = 0; at < cpu->bytes && !view->failure && !output->failure; at += OUTPUT_LINE_MAX) {
            size_t size = min_u64(cpu->bytes - at, OUTPUT_LINE_MAX);
            view->failure = read_all_at(cpu->output->fd, at, size, output_line(output));
            output->end += size;
        }
    }
}

/* Returns the total size of the pages. */
static uint64_t write_file(struct dat_view *view, struct memory_file *commands, struct output *output)
{
    enum {
        OPTIONS_OFFSET_PLACE = 24
    };
    uint64_t data_bytes = 0;
    uint32_t cpus = view->trace->info.cpus;
    for (uint32_t cpu = 0; cpu < BUFFER_MAX_CPUS; cpu++) {
        data_bytes += view->cpus[cpu].bytes;
        cpus = view->cpus[cpu].bytes ? (uint32_t)max_u64(cpus, cpu + 1) : cpus;
    }
    struct memory_file front;
    struct memory_file options;
    fill_front(memory_file_open(&front), memory_file_open(&options), view, commands);
    uint64_t section = (uint64_t)ftell(front.file);
    uint64_t data = round_up(section + SECTION_HEADER_BYTES, KERNEL_PAGE_BYTES);
    put_section_start(front.file, SECTION_BUFFER);
    put_integer(front.file, data + data_bytes - section - SECTION_HEADER_BYTES, 8);
    while ((uint64_t)ftell(front.file) < data)
        fputc(0, front.file);
    fclose(front.file);
    memcpy(front.bytes + OPTIONS_OFFSET_PLACE, &(uint64_t){data + data_bytes}, sizeof(uint64_t));
    output_bytes(output, front.bytes, front.size);
    free(front.bytes);
    copy_pages(view, output);

    struct memory_file buffer;
    put_option(options.file, OPTION_CPU_COUNT, cpus, 4);
    fill_buffer_option(memory_file_open(&buffer), view, section, data);
    put_integer(options.file, SECTION_BUFFER, 2);
    put_with_size(options.file, &buffer, 4);
    put_option(options.file, SECTION_OPTIONS, 0, 8);
    struct memory_file back;
    put_section_start(memory_file_open(&back), SECTION_OPTIONS);
    put_with_size(back.file, &options, 8);
    put_section_start(back.file, SECTION_STRINGS);
    put_integer(back.file, sizeof "ftrail", 8);
    put_string(back.file, "ftrail");
    fclose(back.file);
    output_bytes(output, back.bytes, back.size);
    free(back.bytes);
    return data_bytes;
}

int export_trace_cmd(struct export *export, struct error *error)
{
    AUTO_FREE struct dat_view *view = allocate_zeroed(1, sizeof *view);
    struct memory_file commands;
    view->sink.take = take;
    view->trace = export->trace;
    view->commands = memory_file_open(&commands);
    struct mark mark =
        mark_of(FIGURE_SELF, narrowing_replay(export->narrowing, &view->sink, export->progress));
    for (struct cpu_pages *cpu = view->cpus; cpu < view->cpus + BUFFER_MAX_CPUS; cpu++) {
        if (!cpu->output)
            continue;
        kernel_pages_add_last_loss(cpu->sink, view->last_time);
        if (cpu == view->last_cpu)
            kernel_pages_add_quality(cpu->sink, view->last_time, mark);
        kernel_pages_flush(cpu->sink);
        output_flush(cpu->output);
        view->failure = view->failure ? view->failure : cpu->output->failure;
        cpu->bytes = (uint64_t)lseek(cpu->output->fd, 0, SEEK_CUR);
    }
    if (!write_file(view, &commands, export->output))
        snprintf(export->warning, sizeof export->warning,
                 "the file has no records: no call begins or ends in what was selected");
    else if (view->drops_results)
        snprintf(export->warning, sizeof export->warning,
                 "the file has no return values, since funcgraph-retval was off when the trail was saved");
    else if (view->drops_arguments)
        snprintf(export->warning, sizeof export->warning, "the file has the calls without their arguments");
    for (struct cpu_pages *cpu = view->cpus; cpu < view->cpus + BUFFER_MAX_CPUS; cpu++) {
        if (!cpu->output)
            continue;
        int fd = cpu->output->fd;
        kernel_pages_destroy(cpu->sink);
        output_destroy(cpu->output);
        close(fd);
    }
    id_map_deinit(&view->listed);
    return view->failure ? FAIL(error, -view->failure,
                                "cannot gather the pages: %s; set TMPDIR to a directory with room",
                                strerror(-view->failure))
                         : 0;
}
