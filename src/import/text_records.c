/* The lines of every tracer but function_graph: a task, a CPU, a time, and then a call or an event. */
#include "import/text_parser.h"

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

void parse_event_text(struct text_parser *parser, struct span text, struct item item)
{
    struct hwlat_payload sample = {0};
    struct span name = {text.start, 0};
    while (name.length < text.length &&
           (is_word_character(text.start[name.length]) || text.start[name.length] == '.'))
        name.length++;
    struct span rest = span_after(text, name.length);
    if (span_is(text, "<stack trace>") || span_is(text, "<user stack trace>")) {
        log_add_event(parser->log, item, EVENT_ID_STACK, (uint32_t[2]){0},
                      offsetof(struct stack_payload, return_addresses));
    } else if (parse_hwlat(text.start, &sample)) {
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

static bool parse_function(struct log *log, const char *text, struct item item)
{
    const char *arrow = strstr(text, "<-");
    const char *colon = strstr(text, ": ");
    if ((colon && (!arrow || colon < arrow)) || (!arrow && text[strlen(text) - 1] == ':') ||
        (!arrow && strpbrk(text, "(=")) || *text == '<')
        return false;
    item.kind = ITEM_FUNCTION;
    item.value = NO_NAME;
    if ((item.name = take_function(log, &text)) == NO_NAME)
        return false;
    if (take_word(&text, "<--") || take_word(&text, "<-"))
        item.value = take_function(log, &text);
    else if (*past_blanks(text))
        return false;
    log_add(log, item);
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
    take_word(&text, "function: ");
    text = past_blanks(text);
    if (*text && !parse_function(parser->log, text, item))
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
    for (const char *dash = start; (dash = strchr(dash, '-')) && dash - start <= 4 * THREAD_NAME_BYTES;
         dash++) {
        const char *text = dash + 1 + strspn(dash + 1, "0123456789");
        struct item item = {0};
        struct span name;
        uint32_t tid;
        uint64_t pid = 0;
        if (!is_blank(*text) || !split_task(span_between(start, text), &name, &tid) ||
            !(take_usual_context(&text, &item, &pid) || take_latency_context(&text, &item)))
            continue;
        item.thread =
            log_thread(parser->log, tid, (uint32_t)pid, name, (uint32_t)min_u64(item.cpu, BANK_MAX_CPUS));
        return parse_body(parser, text, item);
    }
    return false;
}
