/*
 * Parses the lines of function_graph, with any choice of columns. Text after a line's closing brace or
 * semicolon is taken for somebody's remark.
 */
#include "format/import/text_parser.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* "name() {" or "name();", also with arguments. Gives where the name ends. */
static const char *find_call(const char *text, bool *is_leaf)
{
    for (const char *open = text; (open = strchr(open, '(')); open++) {
        const char *close = end_of_arguments(open);
        const char *mark = *close == ')' ? past_blanks(close + 1) : "";
        /* trace-cmd puts the caller before the brace. */
        if (strncmp(mark, "/* <-", strlen("/* <-")) == 0 && strstr(mark, "*/"))
            mark = past_blanks(strstr(mark, "*/") + 2);
        *is_leaf = *mark == ';';
        if (open > text && (*mark == ';' || *mark == '{'))
            return open;
    }
    return NULL;
}

/*
 * funcgraph-retval ends a line's comment with "= VALUE", or since Linux 6.13, "ret=VALUE". trace-cmd ends the
 * line with "(ret=VALUE)".
 */
static void take_result(struct log *log, const char *text, struct item *item)
{
    const char *bracket = strstr(text, " (ret=");
    const char *comment = bracket ? bracket : strstr(text, "/*");
    const char *equals = comment ? strrchr(comment, '=') : NULL;
    if (!equals || !(is_blank(equals[-1]) || (equals - comment > 4 && strncmp(equals - 3, "ret", 3) == 0)))
        return;
    char *end;
    item->result = strtoull(equals + 1, &end, 0);
    item->has_result = end > equals + 1 && (bracket ? *end == ')' : strncmp(past_blanks(end), "*/", 2) == 0);
    log->has_results |= item->has_result;
}

static bool parse_call(struct log *log, const char *text, struct item item, bool has_bar)
{
    bool is_leaf;
    const char *end = find_call(text, &is_leaf);
    if (!end)
        return false;
    AUTO_FREE char *name = string_format("%.*s", (int)(end - text), text);
    const char *rest = name;
    item.name = take_function(log, &rest);
    if (item.name == NO_NAME || *past_blanks(rest)) {
        /* In ftrail's own report, a slice's name may be any text. */
        if (!has_bar || item.time == UNKNOWN_TIME || end[1] != ')')
            return false;
        AUTO_FREE char *slice = string_format("%s []", name);
        item.name = name_table_number(&log->functions, span_of(slice));
    }
    log->dropped_arguments += end[1] != ')';
    item.kind = ITEM_ENTRY;
    log_add(log, item);
    item.kind = ITEM_EXIT;
    if (is_leaf) {
        take_result(log, end, &item);
        log_add(log, item);
    }
    return true;
}

/* A return value may stand in the name's place, or after it. */
static uint32_t name_after_brace(struct log *log, const char *text)
{
    const char *end = NULL;
    if (take_word(&text, "("))
        end = strrchr(text, ')');
    else if (take_word(&text, "/*"))
        end = strstr(text, "*/");
    if (!end)
        return NO_NAME;
    AUTO_FREE char *inside = string_format("%.*s", (int)(end - text), text);
    const char *rest = inside;
    uint32_t name =
        take_word(&rest, "ret=") || take_word(&rest, "<unknown>") ? NO_NAME : take_function(log, &rest);
    return !*past_blanks(rest) || take_word(&rest, "=") || take_word(&rest, "ret=") || take_word(&rest, "<-")
               ? name
               : NO_NAME;
}

static bool parse_body(struct text_parser *parser, const char *text, struct item item, bool has_bar)
{
    if (take_word(&text, "}")) {
        item.kind = ITEM_EXIT;
        item.name = name_after_brace(parser->log, text);
        take_result(parser->log, text, &item);
        log_add(parser->log, item);
        return true;
    }
    if (!take_word(&text, "/*"))
        return parse_call(parser->log, past_blanks(text), item, has_bar);
    const char *end = text + strlen(text);
    for (const char *at = text; (at = strstr(at, "*/")); at++)
        end = at;
    text = past_blanks(text);
    while (end > text && is_blank(end[-1]))
        end--;
    parse_event_text(parser, span_between(text, end > text ? end : text), item);
    return true;
}

static bool take_duration(const char **text, uint64_t *ns)
{
    const char *at = past_blanks(*text);
    at += *at && strchr("+!#*@$~", *at);
    uint64_t value;
    bool has_fraction;
    if (take_decimal(&at, NS_PER_US, &value, &has_fraction) && take_word(&at, "us"))
        *ns = value;
    else
        at = *text;
    take_word(&at, "(inferred)");
    if (!take_word(&at, "|"))
        return false;
    *text = at;
    return true;
}

bool parse_graph_columns(struct text_parser *parser, const char *text, struct item item, bool has_context)
{
    bool begins = take_word(&text, "==========>");
    if (begins || take_word(&text, "<==========")) {
        item.kind = begins ? ITEM_HANDLER_BEGIN : ITEM_HANDLER_END;
        log_add(parser->log, item);
        return true;
    }
    item.value = UNKNOWN_TIME;
    bool has_bar = take_duration(&text, &item.value);
    item.depth =
        (uint16_t)min_u64(excess_over((size_t)(past_blanks(text) - text), has_bar ? 2 : 1) / 2, UINT16_MAX);
    /* In a graph that has columns, a line without any is taken for source code that was pasted with it. */
    bool has_columns = has_context || has_bar;
    if (!(has_columns || (parser->expects_graph && !parser->has_graph_columns)) ||
        !parse_body(parser, text, item, has_bar))
        return false;
    parser->has_graph = true;
    parser->has_graph_columns |= has_columns;
    parser->log->has_durations |= item.value != UNKNOWN_TIME || item.time != UNKNOWN_TIME;
    parser->lacks_times |= item.time == UNKNOWN_TIME;
    return true;
}

/*
 * Takes seconds, the ticks of another clock, or microseconds since the start. Microseconds look like a
 * duration, so they count as a time only if more columns follow.
 */
static bool take_time_column(const char **text, uint64_t *ns)
{
    const char *at = *text;
    uint64_t time;
    bool is_seconds;
    if (!take_timestamp(&at, &time, &is_seconds))
        return false;
    bool is_relative = !is_seconds && take_word(&at, "us");
    if (!take_word(&at, "|") || (is_relative && !strchr(at, '|') && !is_digit(*past_blanks(at))))
        return false;
    *ns = is_relative ? min_u64(time, UINT32_MAX) * NS_PER_US : time;
    *text = at;
    return true;
}

static uint32_t running_on(struct text_parser *parser, size_t place)
{
    char name[THREAD_NAME_BYTES];
    if (!parser->running[place]) {
        snprintf(name, sizeof name, place < BUFFER_MAX_CPUS ? "<cpu%zu>" : "<...>", place % BUFFER_MAX_CPUS);
        parser->running[place] =
            log_thread(parser->log, 0, 0, span_of(name), (uint32_t)place + BUFFER_MAX_CPUS + 1) + 1;
    }
    return parser->running[place] - 1;
}

/* Parses a task switch, "a-1 => b-2". The first one on a CPU also tells which thread has run there so far. */
static bool parse_banner(struct text_parser *parser, const char *text, size_t place)
{
    const char *arrow = strstr(text, " => ");
    struct span names[2];
    uint32_t tids[2];
    if (!arrow || strchr(text, '|') || !split_task(span_between(text, arrow), &names[0], &tids[0]))
        return false;
    struct span next = span_of(arrow + strlen(" => "));
    while (next.length && !split_task(next, &names[1], &tids[1]))
        next.length--;
    if (!next.length)
        return false;
    struct log *log = parser->log;
    uint32_t before = log_thread(log, tids[0], 0, names[0], (uint32_t)place);
    if (parser->running[place] && !parser->is_named[place])
        log->threads.items[parser->running[place] - 1] = log->threads.items[before];
    parser->running[place] = log_thread(log, tids[1], 0, names[1], (uint32_t)place) + 1;
    parser->is_named[place] = true;
    return true;
}

bool parse_graph_line(struct text_parser *parser, const char *line)
{
    struct item item = {.time = UNKNOWN_TIME, .cpu = CPU_UNKNOWN};
    const char *text = line;
    take_time_column(&text, &item.time);
    const char *at = text;
    uint64_t cpu = CPU_UNKNOWN;
    if ((take_integer(&at, &cpu) || (cpu = CPU_UNKNOWN, take_word(&at, "?"))) && *at == ')') {
        item.cpu = (uint16_t)min_u64(cpu, CPU_UNKNOWN);
        text = at + 1;
    }
    size_t place = min_u64(item.cpu, BUFFER_MAX_CPUS);
    if (text != line && strlen(text) < 256 &&
        parse_banner(parser, text, parser->lacks_cpus ? BUFFER_MAX_CPUS : place))
        return true;

    struct span name;
    uint32_t tid;
    const char *bar = strchr(text, '|');
    bool has_task = bar && split_task(span_between(text, bar), &name, &tid);
    item.thread =
        has_task ? log_thread(parser->log, tid, 0, name, (uint32_t)place) : running_on(parser, place);
    text = has_task ? bar + 1 : text;
    at = text;
    if (take_flags(&at, &item.context) && take_word(&at, "|"))
        text = at;
    if (!parse_graph_columns(parser, text, item, text != line))
        return false;
    parser->lacks_cpus = item.cpu == CPU_UNKNOWN;
    return true;
}
