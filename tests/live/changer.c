/* changer COUNT SEED: makes that many changes of tracers, filters and events through the C API. */
#include "program.h"

#include <errno.h>
#include <ftrail/control.h>
#include <string.h>

/* The wakeup tracers come before these, where the kernel's tracing can be reached. */
#define TRACERS "lockhold hwlat_detector hwlat function_graph function nop\n"

int main(int argc, char **argv)
{
    static const char *const writes[][2] = {
        {"current_tracer", "function_graph"},
        {"current_tracer", "function"},
        {"current_tracer", "nop"},
        {"set_ftrace_filter", "*e*"},
        {"set_ftrace_filter", "*a*"},
        {"set_ftrace_filter", ""},
        {"set_ftrace_notrace", "*r*"},
        {"set_ftrace_notrace", ""},
        {"set_graph_function", "*an*"},
        {"set_graph_function", ""},
        {"set_graph_notrace", "*r*"},
        {"set_graph_notrace", ""},
        {"max_graph_depth", "2"},
        {"max_graph_depth", "0"},
        {"snapshot", "1"},
        {"snapshot", "0"},
        {"options/stacktrace", "1"},
        {"options/stacktrace", "0"},
        {"stack_tracer_enabled", "1"},
        {"stack_tracer_enabled", "0"},
        {"events/enable", "1"},
        {"events/enable", "0"},
        {"events/server/filter", NULL},
    };
    CHECK(argc == 3);
    char *text;
    CHECK(ftrail_set(NULL, "current_tracer", "bogus", 0) == -EINVAL &&
          strstr(ftrail_last_error(), "unknown tracer"));
    CHECK(ftrail_get(NULL, "nosuch", &text) == -ENOENT && !text);
    srandom((unsigned)strtol(argv[2], NULL, 10));
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
        const char *const *write = writes[(size_t)random() % (sizeof writes / sizeof *writes)];
        char filter[64];
        snprintf(filter, sizeof filter, left % 2 ? "status != %ld" : "key ~ \"*%ld\" || status < 0", left);
        int result = ftrail_set(NULL, write[0], write[1] ? write[1] : filter, 0);
        if (result < 0 && write[1])
            fprintf(stderr, "%s: %s\n", write[0], ftrail_last_error());
        /* Not every program has that system. */
        CHECK(result == 0 || (!write[1] && result == -ENOENT));
    }
    ssize_t length = ftrail_get("default", "available_tracers", &text);
    CHECK(length > 0 && (size_t)length == strlen(text) && strstr(text, TRACERS));
    free(text);
    return 0;
}
