/* Exports ftrail's own format, in order to cut a trace or to merge several files into one. */
#include "views/export/export.h"

#include "read/files/save.h"

int export_trail(struct export *export, struct error *error)
{
    if (export->trace->streams.count > BUFFER_MAX_STREAMS)
        return FAIL(error, ERANGE,
                    "these recordings have %zu streams between them, about one for each CPU, and a file "
                    "holds %d; merge fewer at once",
                    export->trace->streams.count, BUFFER_MAX_STREAMS);
    if (export->trace->symbols.catalog_bytes > CATALOG_MAX_BYTES)
        return FAIL(error, ERANGE,
                    "these recordings have more than %zu MB of names between them, which is a file's limit; "
                    "merge fewer at once",
                    CATALOG_MAX_BYTES / MB);
    export->output->failure =
        trace_save(export->trace, narrowing_range(export->narrowing), narrowing_threads(export->narrowing),
                   export->output->fd, export->progress);
    return 0;
}
