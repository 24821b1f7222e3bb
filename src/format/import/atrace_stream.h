/* What `atrace -z` writes: the line "TRACE:", and then the text as a zlib stream. */
#pragma once

#include "base/memory.h"
#include "format/import/lines.h"

#include <zlib.h>

struct atrace_stream {
    struct byte_source source; /* gives the text, unpacked if it was packed */
    struct byte_source *from;
    ARRAY(char) held; /* the start of plain text, or all of a packed one */
    size_t given;
    bool is_packed;
    bool has_ended;
    bool is_cut;
    z_stream inflater;
};

/* Input that is not compressed passes through unchanged. Call atrace_stream_deinit() even if this fails. */
int atrace_stream_init(struct atrace_stream *stream, struct byte_source *from, struct error *error);
void atrace_stream_deinit(struct atrace_stream *stream);
