/* The files that show or change what the rings hold, and the log of errors. */
#include "base/text.h"
#include "collect/marker.h"
#include "control/files/handlers.h"
#include "probe/result_types.h"
#include "read/census.h"
#include "read/live_copy.h"
#include "read/live_trace.h"
#include "views/text/text.h"

#include <errno.h>
#include <inttypes.h>

int print_trace(const struct file_request *request, bool even_if_empty)
{
    struct trace trace;
    result_types_publish(request->control->instance);
    trace_open_live_copy(&trace, request->control->instance);
    if (!even_if_empty && !trace.records) {
        trace_close(&trace);
        return -ENODATA;
    }
    struct narrowing *narrowing;
    narrowing_create(&trace, &(struct narrowing_request){.cpu = &request->place.cpu}, &narrowing,
                     request->error);
    if (request->place.cpu != ALL_CPUS)
        trace.records = census_of(&trace, request->place.cpu).records;
    fflush(request->out);
    struct output *output = output_create(fileno(request->out), false);
    text_report(&trace, narrowing, info_options(&trace.info), output, NULL);
    int result = output_destroy(output);
    narrowing_destroy(narrowing);
    trace_close(&trace);
    return result < 0 ? FAIL(request->error, -result, "cannot write the text: %s", strerror(-result)) : 0;
}

int read_trace(const struct file_request *request)
{
    return print_trace(request, true);
}

int write_trace(const struct file_request *request)
{
    request->control->effects.clears = request->mode == WRITE_REPLACE;
    request->control->effects.cleared_cpu = request->place.cpu;
    return 0;
}

int write_marker(const struct file_request *request)
{
    if (request->control->settings->options & OPTION_NO_MARKERS)
        return FAIL(request->error, EINVAL, "trace_marker takes nothing while the option markers is off");
    return marker_write(request->control->instance, request->control->writer, request->text, request->error);
}

static void print_time(FILE *out, const char *label, struct trace *trace, uint64_t ticks)
{
    uint64_t ns = ticks ? timeline_ns(&trace->timeline, ticks) : 0;
    if (trace_has_seconds(trace))
        fprintf(out, "%s: %5" PRIu64 ".%06" PRIu64 "\n", label, ns / NS_PER_S, ns % NS_PER_S / NS_PER_US);
    else
        fprintf(out, "%s: %" PRIu64 "\n", label, ticks);
}

int read_stats(const struct file_request *request)
{
    const struct live_instance *instance = request->control->instance;
    uint32_t cpu = request->place.cpu;
    struct trace trace;
    trace_open_live_copy(&trace, instance);
    uint64_t overrun = 0;
    uint64_t dropped = 0;
    uint64_t consumed = 0;
    /* The pool's losses are on no known CPU, so they are counted with the first CPU's. */
    for (uint32_t stream = 0; stream < instance->buffer.streams; stream++) {
        const struct stream_cursor *cursor = buffer_cursor(&instance->buffer, stream);
        if (!cpu_selects(cpu, stream < trace.info.cpus ? stream : CPU_UNKNOWN))
            continue;
        consumed += LOAD(cursor->records_consumed);
        dropped += excess_over(LOAD(cursor->dropped), LOAD(cursor->dropped_cleared));
        overrun += excess_over(LOAD(cursor->records_read),
                               LOAD(cursor->records_cleared) + LOAD(cursor->records_consumed));
        overrun += stream < trace.streams.count ? trace.streams.items[stream].lost : 0;
    }
    struct census census = census_of(&trace, cpu);
    fprintf(request->out,
            "entries: %" PRIu64 "\noverrun: %" PRIu64 "\ncommit overrun: 0\nbytes: %" PRIu64 "\n",
            census.records, overrun, census.bytes);
    print_time(request->out, "oldest event ts", &trace, census.oldest);
    print_time(request->out, "now ts", &trace, live_instance_now(instance));
    fprintf(request->out, "dropped events: %" PRIu64 "\nread events: %" PRIu64 "\n", dropped, consumed);
    trace_close(&trace);
    return 0;
}

struct thread_names {
    struct id_map places;
    ARRAY(struct sync_payload) latest;
};

static void note_thread(void *context, const struct sync_payload *sync)
{
    struct thread_names *names = context;
    const struct id_map_cell *place = id_map_find(&names->places, sync->tid);
    if (place && names->latest.items[place->value].time <= sync->time) {
        names->latest.items[place->value] = *sync;
    } else if (!place && sync->tid) {
        id_map_add(&names->places, sync->tid, (uint32_t)names->latest.count);
        ARRAY_PUSH(names->latest, *sync);
    }
}

int read_cmdlines(const struct file_request *request)
{
    struct thread_names names = {0};
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        struct live_instance *instance;
        if (live_instance_open(request->control->live, index, &instance, request->error) < 0)
            continue;
        struct live_trace *live = live_trace_create(instance, LIVE_ALL, ALL_CPUS);
        census_visit_runs(live_trace_of(live), note_thread, &names);
        live_trace_destroy(live);
        live_instance_close(instance);
    }
    for (size_t i = 0; i < names.latest.count; i++) {
        AUTO_FREE char *name = text_escape(names.latest.items[i].name);
        fprintf(request->out, "%u %s\n", names.latest.items[i].tid, *name ? name : "<...>");
    }
    id_map_deinit(&names.places);
    free(names.latest.items);
    return 0;
}

int read_error_log(const struct file_request *request)
{
    const struct instance_head *head = request->control->instance->head;
    uint32_t count = LOAD(head->errors);
    for (uint32_t number = (uint32_t)excess_over(count, ERROR_LOG_ENTRIES); number < count; number++) {
        AUTO_FREE char *entry =
            string_format("%.*s", ERROR_LOG_ENTRY_BYTES - 1, head->error_log[number % ERROR_LOG_ENTRIES]);
        char *rest = entry;
        for (const char *line; (line = strsep(&rest, "\n")) && (rest || *line);) {
            AUTO_FREE char *safe = text_escape(line);
            fprintf(request->out, "%s\n", safe);
        }
    }
    return 0;
}

int write_error_log(const struct file_request *request)
{
    if (request->mode == WRITE_REPLACE)
        STORE(request->control->instance->head->errors, 0);
    return 0;
}

int read_nothing(const struct file_request *request)
{
    (void)request;
    return 0;
}
