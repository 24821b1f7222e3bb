#include "control/files.h"

#include "base/memory.h"
#include "base/parse.h"
#include "base/text.h"
#include "control/globs.h"
#include "control/options.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

struct write_request {
    struct settings *settings;
    const struct control_file *file;
    const char *text; /* without blanks at its ends */
    enum write_mode mode;
    struct error *error;
};

struct control_file {
    const char *name;
    int (*write)(const struct write_request *request);
    enum glob_list list; /* for the files that hold globs */
};

static const char *clock_name(uint32_t clock)
{
    static const char *const names[TRACE_CLOCK_COUNT] = {
        [TRACE_CLOCK_LOCAL] = "local",       [TRACE_CLOCK_GLOBAL] = "global",
        [TRACE_CLOCK_COUNTER] = "counter",   [TRACE_CLOCK_MONO] = "mono",
        [TRACE_CLOCK_BOOT] = "boot",         [TRACE_CLOCK_TAI] = "tai",
        [TRACE_CLOCK_MONO_RAW] = "mono_raw", [TRACE_CLOCK_X86_TSC] = "x86-tsc",
    };
    return names[clock];
}

static int write_choice(const struct write_request *request, const char *noun,
                        const char *(*name_of)(uint32_t), uint32_t count, uint32_t *choice)
{
    char names[256] = "";
    for (uint32_t i = 0; i < count; i++) {
        if (strcmp(request->text, name_of(i)) == 0) {
            *choice = i;
            return 0;
        }
        text_append(names, sizeof names, ", ", name_of(i));
    }
    return FAIL(request->error, EINVAL, "unknown %s '%.100s'; choose one of %s", noun, request->text, names);
}

static int write_tracer(const struct write_request *request)
{
    return write_choice(request, "tracer", tracer_name, TRACER_COUNT, &request->settings->tracer);
}

static int write_clock(const struct write_request *request)
{
    return write_choice(request, "clock", clock_name, TRACE_CLOCK_COUNT, &request->settings->clock);
}

static int refuse(const struct write_request *request, const char *expected)
{
    return FAIL(request->error, EINVAL, "%s takes %s, not '%.100s'", request->file->name, expected,
                request->text);
}

static int write_buffer_size(const struct write_request *request)
{
    uint64_t kb;
    if (!parse_u64(request->text, &kb) || kb == 0)
        return refuse(request, "a number of kilobytes above 0");
    request->settings->buffer_kb = kb;
    return 0;
}

static int write_depth(const struct write_request *request)
{
    uint64_t depth;
    if (!parse_u64(request->text, &depth) || depth > UINT32_MAX)
        return refuse(request, "a whole number (0 for no limit)");
    request->settings->max_graph_depth = (uint32_t)depth;
    return 0;
}

static int write_thresh(const struct write_request *request)
{
    uint64_t ns;
    if ((!parse_scaled(request->text, NS_PER_US, &ns) && !parse_duration(request->text, &ns)) ||
        ns > UINT64_MAX >> 8)
        return refuse(request, "microseconds, or a time with its unit such as 5ms");
    request->settings->thresh_ns = ns;
    return 0;
}

static int write_options(const struct write_request *request)
{
    return options_apply(&request->settings->options, request->text, request->error);
}

static int write_globs(const struct write_request *request)
{
    AUTO_FREE char *list = allocate_zeroed(GLOB_LIST_BYTES, 1);
    char *stored = request->settings->globs[request->file->list];
    if (request->mode == WRITE_APPEND)
        memcpy(list, stored, GLOB_LIST_BYTES);
    int result = globs_add(list, request->text, request->error);
    if (result == 0)
        memcpy(stored, list, GLOB_LIST_BYTES);
    return result;
}

static const struct control_file files[] = {
    {"buffer_size_kb", .write = write_buffer_size},
    {"current_tracer", .write = write_tracer},
    {"max_graph_depth", .write = write_depth},
    {"set_ftrace_filter", .write = write_globs, .list = GLOBS_FILTER},
    {"set_ftrace_notrace", .write = write_globs, .list = GLOBS_NOTRACE},
    {"set_graph_function", .write = write_globs, .list = GLOBS_GRAPH_FUNCTION},
    {"set_graph_notrace", .write = write_globs, .list = GLOBS_GRAPH_NOTRACE},
    {"trace_clock", .write = write_clock},
    {"trace_options", .write = write_options},
    {"tracing_thresh", .write = write_thresh},
};

void control_defaults(struct settings *settings)
{
    memset(settings, 0, sizeof *settings);
    settings->tracer = TRACER_NOP;
    settings->clock = TRACE_CLOCK_LOCAL;
    settings->options = DEFAULT_OPTIONS;
}

int control_write(struct settings *settings, const char *file, const char *text, enum write_mode mode,
                  struct error *error)
{
    AUTO_FREE char *trimmed = string_copy(text + strspn(text, BLANKS));
    for (size_t length = strlen(trimmed); length && isspace((unsigned char)trimmed[length - 1]);)
        trimmed[--length] = '\0';

    char names[512] = "";
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (strcmp(files[i].name, file) == 0)
            return files[i].write(&(struct write_request){settings, &files[i], trimmed, mode, error});
        text_append(names, sizeof names, ", ", files[i].name);
    }
    return FAIL(error, ENOENT, "unknown control file '%.100s'; choose one of %s", file, names);
}

int control_check(const struct settings *settings, struct error *error)
{
    if (settings->thresh_ns && settings->clock == TRACE_CLOCK_COUNTER)
        return FAIL(error, EINVAL,
                    "the clock 'counter' cannot time calls for --thresh; choose another clock");
    bool shapes_graph = settings->thresh_ns || settings->max_graph_depth ||
                        settings->globs[GLOBS_GRAPH_FUNCTION][0] || settings->globs[GLOBS_GRAPH_NOTRACE][0];
    if (shapes_graph && settings->tracer == TRACER_FUNCTION)
        return FAIL(
            error, EINVAL,
            "the tracer 'function' would ignore -g, --graph-notrace, --max-graph-depth and --thresh; use "
            "-p function_graph, or select with -l and -n");
    return 0;
}
