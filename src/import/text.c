#include "import/text.h"

#include "import/text_parser.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* Endless input that is no trace must not be read to its end. */
#define MOST_BYTES_WITHOUT_TRACE (16 * MB)
#define SHOWN_BYTES 100

struct text_reader {
    struct text_parser parser;
    uint64_t lines;
    uint64_t idle_bytes; /* since the last line of trace */
    uint64_t skipped;
    char *first_skipped;
    bool has_header;
};

/* "CPU:1 [LOST 434 EVENTS]", or trace-cmd's "CPU:1 [434 EVENTS DROPPED]". The number may be left out. */
static bool parse_loss(struct log *log, const char *text)
{
    uint64_t cpu = CPU_UNKNOWN;
    uint64_t count;
    if (!take_word(&text, "CPU:") || !(take_word(&text, "?") || take_integer(&text, &cpu)) ||
        !take_word(&text, "["))
        return false;
    take_word(&text, "LOST");
    count = take_integer(&text, &count) ? min_u64(count, UINT32_MAX) : 1;
    if (!take_word(&text, "EVENTS"))
        return false;
    log_add(log,
            (struct item){.kind = ITEM_LOST, .cpu = (uint16_t)min_u64(cpu, CPU_UNKNOWN), .value = count});
    return true;
}

static bool parse_caller(struct log *log, const char *text)
{
    if (!take_word(&text, "=>"))
        return false;
    if (take_word(&text, "..."))
        return log_extend_stack(log, span_of("..."));
    uint32_t name = take_function(log, &text);
    return name != NO_NAME && log_extend_stack(log, span_of(log->functions.names.items[name]));
}

/* What the tracers print besides their records. */
static bool parse_decoration(struct text_reader *reader, const char *text)
{
    text = past_blanks(text);
    if (!take_word(&text, "#"))
        return !text[strspn(text, "-")] || take_word(&text, "(Overruns:") || take_word(&text, "cpus=") ||
               strcmp(text, "*/") == 0;
    if (take_word(&text, "tracer:")) {
        reader->has_header = true;
        reader->parser.expects_graph = take_word(&text, "function_graph");
    }
    return true;
}

static int take_line(void *context, struct span line, struct error *error)
{
    struct text_reader *reader = context;
    struct text_parser *parser = &reader->parser;
    reader->lines++;
    reader->idle_bytes += line.length + 1;
    /* A slow call's line can start with a #, and so can a task's name. */
    const char *start = past_blanks(line.start);
    bool is_comment = *start == '#' && is_blank(start[1]) && !is_digit(*past_blanks(start + 1));
    if (*start && !is_comment &&
        (parse_record_line(parser, line.start) || parse_graph_line(parser, line.start) ||
         parse_loss(parser->log, start) || parse_caller(parser->log, start)))
        reader->idle_bytes = 0;
    else if (!parse_decoration(reader, start) && !reader->skipped++)
        reader->first_skipped = string_format("line %" PRIu64 ": %.*s", reader->lines, SHOWN_BYTES, start);
    if (parser->log->is_full || parser->log->functions.names.count >= FUNCTION_ID_MASK / 2)
        return FAIL(error, EFBIG, "it has more than %d million records, or too many names; cut it",
                    LOG_MAX_ITEMS / 1000000);
    if (reader->idle_bytes > MOST_BYTES_WITHOUT_TRACE)
        return FAIL(error, EINVAL, "%zu MB of it go by without a line of ftrace's text",
                    MOST_BYTES_WITHOUT_TRACE / MB);
    return 0;
}

static int conclude(const struct text_reader *reader, struct error *error)
{
    struct log *log = reader->parser.log;
    if (!log->items.count && reader->skipped)
        return FAIL(error, EINVAL, "none of its lines is ftrace's text (%s)", reader->first_skipped);
    if (!log->items.count)
        return FAIL(error, EINVAL,
                    reader->has_header ? "it has ftrace's header but no records; was tracing on?"
                    : reader->lines    ? "it has only blanks and comments"
                                       : "it is empty");
    if (reader->skipped)
        ARRAY_PUSH(log->remarks,
                   string_format("%" PRIu64 " line%s skipped; the first is %s", reader->skipped,
                                 reader->skipped == 1 ? " was" : "s were", reader->first_skipped));
    if (reader->parser.lacks_times)
        ARRAY_PUSH(log->remarks, string_copy("the log has no timestamps, so calls are laid end to end; "
                                             "funcgraph-abstime gives true times"));
    return 0;
}

int text_import(struct log *log, struct byte_source *source, struct error *error)
{
    AUTO_FREE struct text_reader *reader = allocate_zeroed(1, sizeof *reader);
    reader->parser.log = log;
    int result = lines_read(source, take_line, reader, error);
    result = result < 0 ? result : conclude(reader, error);
    free(reader->first_skipped);
    return result;
}
