#include "format/import/text.h"

#include "format/import/atrace_stream.h"
#include "format/import/systrace_page.h"
#include "format/import/text_parser.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* Endless input that is no trace must not be read to its end. */
#define MOST_BYTES_WITHOUT_TRACE (16 * MB)
#define MOST_LINES_WITHOUT_TRACE 1000000
#define SHOWN_BYTES 100

struct text_reader {
    struct text_parser parser;
    struct systrace_page page;
    uint64_t lines;
    uint64_t idle_bytes; /* since the last line of trace */
    uint64_t idle_lines;
    uint64_t skipped;
    char *first_skipped;
    bool has_header;
    bool is_folded;
};

/* Accepts the lines that the tracers and their tools print besides records. */
static bool parse_decoration(struct text_reader *reader, const char *text)
{
    static const char *const starts[] = {"cpus=", "TRACE:", "capturing trace...",
                                         "Dumping ftrace buffer:", "(ftrace buffer empty)"};
    if (take_word(&text, "#")) {
        if (take_word(&text, "tracer:")) {
            reader->has_header = true;
            reader->parser.expects_graph = take_word(&text, "function_graph");
            reader->parser.has_graph_columns = false;
        }
        reader->is_folded |= take_word(&text, "folded: repeated calls");
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (take_word(&text, starts[i]))
            return true;
    return !text[strspn(text, "-")] || strcmp(text, "*/") == 0;
}

static void parse_line(struct text_reader *reader, const char *line)
{
    struct text_parser *parser = &reader->parser;
    line = past_prefixes(line);
    /* A slow call's line can start with a #, and so can a task's name. */
    const char *start = past_blanks(line);
    bool is_comment = *start == '#' && is_blank(start[1]) && !is_digit(*past_blanks(start + 1));
    if (*start && !is_comment &&
        (parse_record_line(parser, line) || parse_graph_line(parser, line) ||
         parse_caller_line(parser->log, start)))
        reader->idle_bytes = reader->idle_lines = 0;
    else if (!parse_loss_line(parser, start) && !parse_decoration(reader, start) && !reader->skipped++)
        reader->first_skipped =
            string_format("line %" PRIu64 ": %.*s", reader->lines + 1, SHOWN_BYTES, start);
}

static int take_line(void *context, char *line, bool is_cut, struct error *error)
{
    struct text_reader *reader = context;
    const struct log *log = reader->parser.log;
    size_t size = is_cut ? LINE_MAX_BYTES : strlen(line) + 1;
    bool is_trace = systrace_page_take(&reader->page, line);
    /* A browser's events may follow the trace in a page, and be of any size. */
    reader->idle_bytes += is_trace || !reader->parser.records ? size : 0;
    reader->idle_lines += is_trace || !reader->parser.records;
    if (is_trace && is_cut)
        return FAIL(error, EFBIG, "it has a line of more than %zu KB, which is the limit; is it text?",
                    LINE_MAX_BYTES / KB);
    if (is_trace)
        parse_line(reader, line);
    reader->lines += !is_cut;
    if (reader->is_folded)
        return FAIL(error, EINVAL,
                    "it is the text of 'report --fold', which lacks the single calls; read the trail");
    if (reader->parser.has_too_many_repeats)
        return FAIL(error, EFBIG,
                    "line %" PRIu64 " has more than %u repeats, which is the limit; the kernel writes at "
                    "most 65535",
                    reader->lines, LOG_MAX_REPEATS);
    if (log->is_full || log->functions.names.count >= LOG_MAX_NAMES)
        return FAIL(error, EFBIG, "it has more than %d million records, or too many names; cut it",
                    LOG_MAX_ITEMS / 1000000);
    if (reader->idle_bytes > MOST_BYTES_WITHOUT_TRACE || reader->idle_lines > MOST_LINES_WITHOUT_TRACE)
        return FAIL(error, EINVAL, "a million lines or %zu MB of it go by without a line of ftrace's text",
                    MOST_BYTES_WITHOUT_TRACE / MB);
    return 0;
}

static int refuse_empty(const struct text_reader *reader, struct error *error)
{
    if (reader->skipped)
        return FAIL(error, EINVAL, "none of its lines is ftrace's text (%s)", reader->first_skipped);
    if (reader->has_header)
        return FAIL(error, EINVAL, "it has ftrace's header but no records; was tracing on?");
    if (reader->page.place > PAGE_NONE)
        return FAIL(error, EINVAL, "it is a web page without systrace's data; save the trace as plain text");
    return FAIL(error, EINVAL, reader->lines ? "it has only blanks and comments" : "it is empty");
}

static bool has_records(const struct log *log)
{
    for (size_t i = 0; i < log->items.count; i++)
        if (log->items.items[i].kind != ITEM_LOST)
            return true;
    return false;
}

static int conclude(const struct text_reader *reader, struct error *error)
{
    struct log *log = reader->parser.log;
    if (!has_records(log))
        return refuse_empty(reader, error);
    if (reader->skipped)
        ARRAY_PUSH(log->remarks,
                   string_format("%" PRIu64 " line%s skipped; the first is %s", reader->skipped,
                                 reader->skipped == 1 ? " was" : "s were", reader->first_skipped));
    if (reader->parser.lacks_times)
        ARRAY_PUSH(log->remarks, string_copy("the log has no timestamps, so calls are laid end to end; "
                                             "funcgraph-abstime gives true times"));
    count_missing_lines(&reader->parser);
    systrace_page_finish(&reader->page, log);
    return 0;
}

int text_import(struct log *log, struct byte_source *source, struct error *error)
{
    AUTO_FREE struct text_reader *reader = allocate_zeroed(1, sizeof *reader);
    reader->parser.log = log;
    struct atrace_stream stream;
    int result = atrace_stream_init(&stream, source, error);
    result = result < 0 ? result : lines_read(&stream.source, take_line, reader, error);
    result = result < 0 ? result : conclude(reader, error);
    if (stream.is_cut)
        log_note_cut(log, "atrace's packed text");
    atrace_stream_deinit(&stream);
    systrace_page_deinit(&reader->page);
    free(reader->first_skipped);
    return result;
}
