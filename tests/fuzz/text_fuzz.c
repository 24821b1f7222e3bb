/* Takes any bytes as ftrace's text, and shows what comes of them in every view. */
#include "format/import/text.h"
#include "fuzz.h"
#include "read/trail_file.h"
#include "views.h"

struct memory_source {
    struct byte_source source;
    struct cursor rest;
};

static ssize_t read_memory(struct byte_source *source, void *bytes, size_t size, struct error *error)
{
    (void)error;
    struct cursor *rest = &((struct memory_source *)source)->rest;
    size = min_u64(min_u64(size, 1001), cursor_left(rest));
    if (size)
        cursor_read(rest, size, bytes);
    return (ssize_t)size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    struct log log = {0};
    struct trace trace;
    struct memory_source input = {{read_memory}, cursor_over(data, size)};
    AUTO_CLOSE int fd = file_holding(NULL, 0);
    if (text_import(&log, &input.source, &error) == 0 && log_lay_out(&log, &error) == 0) {
        /* Whatever is accepted must make a sound trail. */
        if (log_save(&log, "input", fd) < 0 || trace_open_fd(&trace, dup(fd), "input", &error) < 0)
            abort();
        view(&trace, &(struct narrowing_request){0}, (uint32_t)(hash_bytes(HASH_SEED, data, size) >> 16));
        if (trace.source->first_damage != UINT64_MAX)
            abort();
        trace_close(&trace);
    }
    log_deinit(&log);
    return 0;
}
