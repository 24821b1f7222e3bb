/* The lines of every tracer but function_graph: a task, a CPU, a time, and then a call or an event. */
#include "format/import/text_parser.h"

#include <string.h>

/* "#1 inner/outer(us): 54/4065 ts:1.2 count:12", or "cnt:1 ts:1.2 inner:0 outer:12". */
static bool parse_hwlat(const char *text, struct hwlat_payload *sample)
{
    uint64_t number = 0;
    uint64_t seconds = 0;
    uint64_t nanoseconds = 0;
    bool is_classic = take_word(&text, "cnt:");
    if (!(is_classic || take_word(&text, "#")) || !take_integer(&text, &number) ||
        (!is_classic && !(take_word(&text, "inner/outer(us):") && take_integer(&text, &sample->inner_us) &&
                          take_word(&text, "/") && take_integer(&text, &sample->outer_us))) ||
        !(take_word(&text, "ts:") && take_integer(&text, &seconds) && take_word(&text, ".") &&
          take_integer(&text, &nanoseconds)) ||
        (is_classic && !(take_word(&text, "inner:") && take_integer(&text, &sample->inner_us) &&
                         take_word(&text, "outer:") && take_integer(&text, &sample->outer_us))))
        return false;
    sample->number = (uint32_t)number;
    sample->seconds = (int64_t)seconds;
    sample->nanoseconds = (int64_t)nanoseconds;
    sample->count = take_word(&text, "count:") && take_integer(&text, &number) ? (uint32_t)number : 0;
    sample->smi_count = take_word(&text, "smi-count:") && take_integer(&text, &number) ? (uint32_t)number : 0;
    sample->steal_us = take_word(&text, "steal(us):") && take_integer(&text, &number) ? number : 0;
    return true;
}

bool parse_caller_line(struct log *log, const char *line)
{
    struct item *last = log_last_item(log);
    if (last && last->kind == ITEM_FUNCTION && last->value == NO_NAME &&
        (take_word(&line, "<--") || take_word(&line, "<-")))
        return (last->value = take_function(log, &line)) != NO_NAME;
    if (!take_word(&line, "=>") || !last || last->kind != ITEM_EVENT || last->name != EVENT_ID_STACK)
        return false;
    if (take_word(&line, "..."))
        return log_extend_stack(log, span_of("..."));
    if (take_word(&line, TRAMPOLINE_NAME) || strcmp(past_blanks(line), "7fffffff") == 0)
        return log_extend_stack(log, span_of(TRAMPOLINE_NAME));
    /* trace-cmd can print the entries that a short stack has left empty. */
    line = past_blanks(line);
    if (*line && (!line[strspn(line, "(0x)")] || strcmp(line, "0xffffffffffffffff") == 0))
        return true;
    uint32_t name = take_function(log, &line);
    return name != NO_NAME && log_extend_stack(log, span_of(log->functions.names.items[name]));
}

/*
 * Parses the first line of a stack. trace-cmd prints the event's name there, and if it has no handler for the
 * event, the first caller too.
 */
static bool parse_stack(struct log *log, struct span text, struct item item)
{
    const char *rest = text.start;
    bool is_named = take_word(&rest, "kernel_stack:") || take_word(&rest, "user_stack:");
    bool has_title = take_word(&rest, "<stack trace") || take_word(&rest, "<user stack trace");
    if (!has_title && !(is_named && (!*past_blanks(rest) || strncmp(past_blanks(rest), "=>", 2) == 0)))
        return false;
    log_add_event(log, item, EVENT_ID_STACK, (uint32_t[2]){0},
                  offsetof(struct stack_payload, return_addresses));
    if (!has_title)
        parse_caller_line(log, rest);
    return true;
}

void parse_event_text(struct text_parser *parser, struct span text, struct item item)
{
    struct hwlat_payload sample = {0};
    struct span name = {text.start, 0};
    while (name.length < text.length &&
           (is_word_character(text.start[name.length]) || text.start[name.length] == '.'))
        name.length++;
    struct span rest = span_after(text, name.length);
    if (parse_stack(parser->log, text, item))
        return;
    if (parse_hwlat(text.start, &sample)) {
        log_add_event(parser->log, item, EVENT_ID_HWLAT, &sample, sizeof sample);
    } else if (name.length && (span_starts_with(rest, ": ") || span_is(rest, ":"))) {
        for (rest = span_after(rest, 1); rest.length && is_blank(*rest.start);)
            rest = span_after(rest, 1);
        log_add_text_event(parser->log, item, name, 0, rest);
    } else {
        /* A system call prints as "sys_read(fd: 3)"; a marker in a graph, as its text alone. */
        log_add_text_event(parser->log, item, span_starts_with(name, "sys_") ? name : span_of("print"),
                           EVENT_IS_TRACERS, text);
    }
}

/* "(repeats: 49, last_ts: 100.000088)", or from trace-cmd "(count: 49  last_ts: 100.000088)" and
 * "(repeats:49  delta: -2000)". */
static void take_repeats(struct text_parser *parser, const char **text, uint64_t now,
                         struct call_details *details)
{
    uint64_t count;
    uint64_t time;
    bool is_seconds;
    if (!take_word(text, "(repeats:") && !take_word(text, "(count:"))
        return;
    if (!take_integer(text, &count) || count > LOG_MAX_REPEATS) {
        parser->has_too_many_repeats = is_digit(*past_blanks(*text)) || count > LOG_MAX_REPEATS;
        return;
    }
    details->repeats = (uint32_t)count;
    take_word(text, ",");
    details->since_last = UINT64_MAX;
    /* In the latency format, the line's time counts from the log's start, and this one does not. */
    if (take_word(text, "last_ts:") && take_timestamp(text, &time, &is_seconds) && time <= now)
        details->since_last = now - time;
    else if (take_word(text, "delta: -") && take_integer(text, &time))
        details->since_last = time;
    *text += strlen(*text);
}

static bool parse_function(struct text_parser *parser, const char *text, struct item item)
{
    take_word(&text, "function: ");
    bool is_repeats = take_word(&text, "func_repeats: ");
    text = past_blanks(text);
    if (!*text)
        return false;
    const char *arrow = strstr(text, "<-");
    const char *repeats = strstr(text, is_repeats ? "(" : " (repeats:");
    const char *head_end = arrow ? arrow : repeats;
    struct span head = head_end ? span_between(text, head_end) : span_of(text);
    /* Without a caller, a call with arguments looks much like a system call's event. */
    bool is_event =
        !head_end && (text[head.length - 1] == ':' || span_find(head, '=') < span_find(head, '(') ||
                      (span_starts_with(head, "sys_") && strchr(text, '(')));
    if (is_event || memmem(head.start, head.length, ": ", 2) || *text == '<')
        return false;
    struct span arguments;
    struct call_details details = {take_call(parser->log, &text, &arguments), .caller = NO_NAME};
    if (details.function == NO_NAME)
        return false;
    bool has_caller = take_word(&text, "<--") || take_word(&text, "<-");
    if (has_caller)
        details.caller = take_function(parser->log, &text);
    take_repeats(parser, &text, item.time, &details);
    if (!has_caller && *past_blanks(text))
        return false;
    log_add_call(parser->log, item, details, arguments);
    return true;
}

static bool parse_body(struct text_parser *parser, const char *text, struct item item)
{
    /* trace-cmd's --ts-diff */
    const char *after = text;
    uint64_t step;
    if (take_word(&after, "(+") && take_integer(&after, &step) && take_word(&after, ")"))
        text = after;
    if (take_word(&text, "funcgraph_entry:") || take_word(&text, "funcgraph_exit:"))
        return parse_graph_columns(parser, text, item, true);
    /* The kernel prints a graph's records so if the tracer has changed since. */
    after = text;
    if (take_integer(&after, &step) && *after == ')' && parse_graph_columns(parser, after + 1, item, false))
        return true;
    text = past_blanks(text);
    if (*text && !parse_function(parser, text, item))
        parse_event_text(parser, span_of(text), item);
    return *text;
}

/* "(  148) [001] .....  1.5335: ", of which the process and the flags may be left out. */
static bool take_usual_context(const char **text, struct item *item, uint64_t *pid)
{
    const char *at = *text;
    uint64_t cpu = CPU_UNKNOWN;
    if (take_word(&at, "(")) {
        take_integer(&at, pid);
        at += strspn(at, " -");
        take_word(&at, ")");
    }
    if (!take_word(&at, "[") || !(take_word(&at, "???") || take_integer(&at, &cpu)) || !take_word(&at, "]"))
        return false;
    take_flags(&at, &item->context);
    bool is_seconds;
    if (!take_timestamp(&at, &item->time, &is_seconds) || *at != ':')
        return false;
    item->cpu = (uint16_t)min_u64(cpu, CPU_UNKNOWN);
    *text = at + 1;
    return true;
}

/* "1..... 16110us+: ", or with trace-cmd's seconds. */
static bool take_latency_context(const char **text, struct item *item)
{
    const char *at = *text;
    uint64_t cpu = CPU_UNKNOWN;
    if (!(take_word(&at, "?") || take_integer(&at, &cpu)) || is_blank(*at) ||
        !take_flags(&at, &item->context))
        return false;
    bool is_seconds;
    if (!take_timestamp(&at, &item->time, &is_seconds))
        return false;
    if (!is_seconds && take_word(&at, "us")) {
        item->time = min_u64(item->time, UINT64_MAX / 4 / NS_PER_US) * NS_PER_US;
        at += *at && strchr("+!#*@$", *at);
    }
    item->cpu = (uint16_t)min_u64(cpu, CPU_UNKNOWN);
    if (!take_word(&at, ":"))
        return false;
    *text = at;
    return true;
}

bool parse_record_line(struct text_parser *parser, const char *line)
{
    const char *start = past_blanks(line);
    /* A name may have dashes and blanks of its own. */
    for (const char *dash = start; (dash = strchr(dash, '-')) && dash - start <= TASK_MAX_BYTES; dash++) {
        const char *text = dash + 1 + strspn(dash + 1, "0123456789");
        struct item item = {0};
        struct span name;
        uint32_t tid;
        uint64_t pid = 0;
        if (!is_blank(*text) || !split_task(span_between(start, text), &name, &tid) ||
            !(take_usual_context(&text, &item, &pid) || take_latency_context(&text, &item)))
            continue;
        item.thread =
            log_thread(parser->log, tid, (uint32_t)pid, name, (uint32_t)min_u64(item.cpu, BUFFER_MAX_CPUS));
        bool is_record = parse_body(parser, text, item);
        parser->records += is_record;
        return is_record;
    }
    return false;
}
