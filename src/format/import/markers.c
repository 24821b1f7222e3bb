/*
 * Android's markers, which programs write to trace_marker. The parsers have made text events of them.
 *
 *   B|PID|NAME               E[|PID[|NAME]]           a slice of the thread that writes: a call
 *   S|PID|NAME|COOKIE        F|PID|NAME|COOKIE        a span of the process
 *   G|PID|TRACK|NAME|COOKIE  H|PID|TRACK|COOKIE       a span on a named track
 *   C|PID|NAME|VALUE                                  a counter
 *
 * Whatever cannot become one of those stays the event that it was.
 */
#include "format/import/log.h"

#include "event/pairing.h"
#include "format/import/text_parser.h"
#include "ring/imported.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#define MOST_FIELDS 4
/* The bits of an item's context that mean a hard or a soft interrupt. */
#define IN_INTERRUPT 0x18

struct marker {
    char letter;
    uint32_t pid;
    struct span fields[MOST_FIELDS]; /* after the pid */
    size_t field_count;
    const char *text;
};

/* Tracks that share a name and a process. */
struct track_group {
    ARRAY(uint32_t) free_tracks;
};

struct open_span {
    size_t item;
    uint32_t group;
    uint32_t earlier; /* the one before it with the same key, plus 1 */
    bool has_ended;
};

struct open_slice {
    struct call_entry entry; /* first, for OPEN_CALLS(); only its function is known */
    uint32_t span;           /* if it cannot be a call, its place among the spans plus 1; else 0 */
};

struct slice_stack {
    ARRAY(struct open_slice) open;
    uint64_t losses; /* the log's losses at its last use; a later loss empties it */
    bool has_bare_ends;
};

struct converter {
    struct log *log;
    bool has_graph;
    uint64_t losses;
    uint64_t now;
    uint32_t tracks;
    ARRAY(struct slice_stack) stacks; /* by identity */
    struct name_table group_names;
    ARRAY(struct track_group) groups;
    struct name_table keys;
    ARRAY(uint32_t) latest; /* by key: among the spans, plus 1 */
    ARRAY(struct open_span) spans;
    size_t abandoned;     /* how many of the spans began before the last loss */
    ARRAY(bool) is_ended; /* by name: whether any end marker carries that name */
    uint64_t unmatched;
    uint64_t malformed;
};

/* Kernels without the symbol print 0 or its address, and drivers have events with a prefix of their own. */
static bool names_marker(struct span name)
{
    static const char usual[] = "tracing_mark_write";
    return span_is(span_after(name, excess_over(name.length, strlen(usual))), usual) ||
           span_is(name, "print") || span_is(name, "0") || span_starts_with(name, "0x");
}

/* NULL if the item is not what somebody wrote to trace_marker. */
static const char *marker_text(const struct log *log, const struct item *item)
{
    const struct event_format *format = log_text_format(log, item);
    if (!format || !names_marker(span_of(format->name)))
        return NULL;
    const char *text = log_event_text(log, item);
    /* trace-cmd prints "print: tracing_mark_write: ". */
    struct span writer = {text, strcspn(text, ":|")};
    return text[writer.length] == ':' && names_marker(writer) ? past_blanks(text + writer.length + 1) : text;
}

static bool has_marker_letter(const char *text)
{
    return strcmp(text, "E") == 0 || (*text && strchr("BESFGHC", *text) && text[1] == '|');
}

static bool split_marker(const char *text, struct marker *marker)
{
    *marker = (struct marker){.letter = *text, .text = text};
    uint64_t pid;
    text++;
    if (!take_word(&text, "|") || !take_integer(&text, &pid) || pid >= INT32_MAX || *text != '|')
        return marker->letter == 'E';
    marker->pid = (uint32_t)pid;
    while (*text == '|' && marker->field_count < MOST_FIELDS) {
        struct span field = {text + 1, strcspn(text + 1, "|")};
        marker->fields[marker->field_count++] = field;
        text = field.start + field.length;
    }
    return true;
}

static uint32_t tagged_name(struct log *log, struct span name, const char *tag)
{
    name = name.length ? name : span_of("<unnamed>");
    AUTO_FREE char *text = string_format("%.*s [%s]", (int)name.length, name.start, tag);
    return name_table_number(&log->functions, span_of(text));
}

static struct marker_payload payload_at(const struct log *log, size_t item)
{
    struct marker_payload payload;
    memcpy(&payload, &log->payloads.items[log->items.items[item].value + 1], sizeof payload);
    return payload;
}

static void end_span_at(const struct converter *converter, size_t item, enum marker_kind kind, uint64_t end)
{
    struct log *log = converter->log;
    struct marker_payload payload = payload_at(log, item);
    payload.kind = kind;
    payload.duration = min_u64(excess_over(end, log->items.items[item].time), LOG_MAX_NS);
    memcpy(&log->payloads.items[log->items.items[item].value + 1], &payload, sizeof payload);
}

static uint32_t group_of(struct converter *converter, uint32_t pid, uint32_t track_name)
{
    AUTO_FREE char *name = string_format("%u %u", pid, track_name);
    return name_table_number(&converter->group_names, span_of(name));
}

static uint32_t take_track(struct converter *converter, uint32_t group)
{
    struct track_group *tracks = ARRAY_AT(converter->groups, group);
    return tracks->free_tracks.count ? tracks->free_tracks.items[--tracks->free_tracks.count]
                                     : ++converter->tracks;
}

static void free_track(struct converter *converter, uint32_t group, uint32_t track)
{
    ARRAY_PUSH(converter->groups.items[group].free_tracks, track);
}

/* Returns its place among the spans, plus 1. */
static uint32_t begin_span(struct converter *converter, struct item item, const struct marker *marker)
{
    struct log *log = converter->log;
    struct marker_payload payload = {
        .kind = MARKER_UNENDED_SPAN,
        .name = tagged_name(log, marker->fields[marker->letter == 'G'], SPAN_MODULE),
        .track_name = tagged_name(log, marker->fields[0], SPAN_MODULE),
        .pid = marker->pid,
    };
    struct open_span span = {.item = log->items.count,
                             .group = group_of(converter, payload.pid, payload.track_name)};
    payload.track = take_track(converter, span.group);
    log_add_marker(log, item, payload, span_of(marker->text));
    span.has_ended = log->is_full;
    if (!converter->has_graph)
        log->has_slices = log->has_durations = true;
    ARRAY_PUSH(converter->spans, span);
    return (uint32_t)converter->spans.count;
}

static void end_span(struct converter *converter, struct item item, const struct marker *marker,
                     uint32_t place)
{
    struct open_span *span = &converter->spans.items[place - 1];
    span->has_ended = true;
    end_span_at(converter, span->item, MARKER_SPAN_BEGIN, item.time);
    struct marker_payload payload = payload_at(converter->log, span->item);
    payload.kind = MARKER_SPAN_END;
    free_track(converter, span->group, payload.track);
    log_add_marker(converter->log, item, payload, span_of(marker->text));
}

/*
 * The latest open span with this marker's key, which is what an end must have in common with its beginning.
 */
static uint32_t *latest_with_key(struct converter *converter, const struct marker *marker)
{
    bool is_on_track = marker->letter == 'G' || marker->letter == 'H';
    /* Some releases repeat the name in H, as G has it. */
    struct span cookie = marker->fields[is_on_track && marker->field_count > 2 ? 2 : 1];
    AUTO_FREE char *key =
        string_format("%d|%u|%.*s|%.*s", is_on_track, marker->pid, (int)marker->fields[0].length,
                      marker->fields[0].start, (int)cookie.length, cookie.length ? cookie.start : "");
    uint32_t number = name_table_number(&converter->keys, span_of(key));
    uint32_t *latest = ARRAY_AT(converter->latest, number);
    if (*latest <= converter->abandoned)
        *latest = 0;
    return latest;
}

static void begin_keyed_span(struct converter *converter, struct item item, const struct marker *marker)
{
    uint32_t *latest = latest_with_key(converter, marker);
    uint32_t place = begin_span(converter, item, marker);
    converter->spans.items[place - 1].earlier = *latest;
    *latest = place;
}

static bool end_keyed_span(struct converter *converter, struct item item, const struct marker *marker)
{
    uint32_t *latest = latest_with_key(converter, marker);
    if (!*latest)
        return false;
    end_span(converter, item, marker, *latest);
    *latest = converter->spans.items[*latest - 1].earlier;
    return true;
}

static void abandon_span(struct converter *converter, size_t place)
{
    struct open_span *span = &converter->spans.items[place - 1];
    if (!span->has_ended)
        end_span_at(converter, span->item, MARKER_UNENDED_SPAN, converter->now);
    span->has_ended = true;
}

/* Called at the log's end, and at a loss, after which any end may belong to a beginning that was lost. */
static void abandon_spans(struct converter *converter)
{
    while (converter->abandoned < converter->spans.count)
        abandon_span(converter, ++converter->abandoned);
}

static bool add_counter(struct converter *converter, struct item item, const struct marker *marker)
{
    if (marker->field_count < 2 || !marker->fields[1].length)
        return false;
    struct span value = marker->fields[1];
    struct marker_payload payload = {.kind = MARKER_COUNTER, .pid = marker->pid};
    char *end;
    errno = 0;
    payload.integer = strtoll(value.start, &end, 10);
    if (errno || end != value.start + value.length) {
        payload.kind = MARKER_REAL_COUNTER;
        payload.real = strtod(value.start, &end);
        if (end != value.start + value.length || !isfinite(payload.real))
            return false;
    }
    payload.name = payload.track_name = tagged_name(converter->log, marker->fields[0], COUNTER_MODULE);
    uint32_t group = group_of(converter, payload.pid, payload.name);
    payload.track = take_track(converter, group);
    free_track(converter, group, payload.track);
    log_add_marker(converter->log, item, payload, span_of(marker->text));
    return true;
}

static void add_slice_edge(struct log *log, struct item item, enum item_kind kind, uint32_t name)
{
    item.kind = kind;
    item.name = name;
    item.value = UNKNOWN_TIME;
    item.depth = 0;
    log_add(log, item);
    log->has_slices = log->has_durations = true;
}

static struct slice_stack *stack_of(struct converter *converter, const struct item *item)
{
    struct slice_stack *stack =
        ARRAY_AT(converter->stacks, converter->log->threads.items[item->thread].identity);
    if (stack->losses != converter->losses)
        stack->open.count = 0;
    stack->losses = converter->losses;
    return stack;
}

/* A graph shows a marker within the write that made it, so there a slice would not nest with the calls. */
static void begin_slice(struct converter *converter, struct item item, const struct marker *marker)
{
    struct log *log = converter->log;
    /* A driver writes its markers on any thread, the idle one too, and with any pid. */
    struct log_thread *thread = &log->threads.items[item.thread];
    if (!thread->pid && thread->tid && !(item.context & IN_INTERRUPT))
        thread->pid = marker->pid;
    struct slice_stack *stack = stack_of(converter, &item);
    struct open_slice slice = {.entry.function = tagged_name(log, marker->fields[0], "")};
    if (converter->has_graph || stack->open.count >= LOG_MAX_DEPTH) {
        slice.span = begin_span(converter, item, marker);
    } else {
        add_slice_edge(log, item, ITEM_ENTRY, slice.entry.function);
        /* Chrome adds arguments after the name. They stay, as an event within the call. */
        if (marker->field_count > 1)
            log_add(log, item);
    }
    ARRAY_PUSH(stack->open, slice);
}

/*
 * Returns the level, from 1, of the slice that this marker ends, or 0 if it ends none. Drivers name their
 * ends, but real ones both end slices that they never began and misspell the names of those that they did. An
 * unknown name is taken for a misspelling only if no other marker could end the innermost slice.
 */
static size_t level_of_end(struct converter *converter, const struct slice_stack *stack,
                           const struct marker *marker)
{
    size_t innermost = stack->open.count;
    if (!innermost || !marker->fields[0].length)
        return innermost;
    uint32_t name = tagged_name(converter->log, marker->fields[0], "");
    /* Slices may nest without limit, so the search is bounded. */
    size_t skipped = excess_over(innermost, LOG_MAX_DEPTH);
    struct open_calls nearest = {&stack->open.items[skipped], innermost - skipped, sizeof(struct open_slice)};
    struct pairing pairing =
        pair_exit(nearest, (struct exit_clues){{.function = name}, .has_function = true});
    if (pairing.has_entry)
        return skipped + pairing.outer + 1;
    bool has_own_end = stack->has_bare_ends ||
                       *ARRAY_AT(converter->is_ended, stack->open.items[innermost - 1].entry.function);
    return has_own_end ? 0 : innermost;
}

static bool end_slice(struct converter *converter, struct item item, const struct marker *marker)
{
    struct slice_stack *stack = stack_of(converter, &item);
    size_t level = level_of_end(converter, stack, marker);
    if (!level)
        return false;
    for (; stack->open.count > level; stack->open.count--)
        if (stack->open.items[stack->open.count - 1].span)
            abandon_span(converter, stack->open.items[stack->open.count - 1].span);
    stack->open.count--;
    const struct open_slice *slice = &stack->open.items[level - 1];
    if (slice->span)
        end_span(converter, item, marker, slice->span);
    else
        add_slice_edge(converter->log, item, ITEM_EXIT, slice->entry.function);
    return true;
}

/* False if the item is to stay as it is. */
static bool convert(struct converter *converter, struct item item, const char *text)
{
    struct marker marker;
    bool is_sound = split_marker(text, &marker) && (marker.letter != 'G' || marker.field_count >= 3);
    if (!is_sound || (marker.letter == 'C' && !add_counter(converter, item, &marker))) {
        converter->malformed++;
        return false;
    }
    bool is_matched = true;
    if (marker.letter == 'B')
        begin_slice(converter, item, &marker);
    else if (marker.letter == 'E')
        is_matched = end_slice(converter, item, &marker);
    else if (marker.letter == 'S' || marker.letter == 'G')
        begin_keyed_span(converter, item, &marker);
    else if (marker.letter != 'C')
        is_matched = end_keyed_span(converter, item, &marker);
    converter->unmatched += !is_matched;
    return is_matched;
}

static void take(struct converter *converter, struct item item)
{
    if (item.kind == ITEM_LOST) {
        abandon_spans(converter);
        converter->losses++;
    } else if (item.time != UNKNOWN_TIME) {
        converter->now = max_u64(converter->now, item.time);
    }
    const char *text = item.time == UNKNOWN_TIME ? NULL : marker_text(converter->log, &item);
    /* Adding a marker may move the text. */
    AUTO_FREE char *copy = text && has_marker_letter(text) ? string_copy(text) : NULL;
    if (!copy || !convert(converter, item, copy))
        log_add(converter->log, item);
}

static void converter_deinit(struct converter *converter)
{
    for (size_t i = 0; i < converter->groups.capacity; i++)
        free(converter->groups.items[i].free_tracks.items);
    free(converter->groups.items);
    for (size_t i = 0; i < converter->stacks.capacity; i++)
        free(converter->stacks.items[i].open.items);
    free(converter->stacks.items);
    free(converter->is_ended.items);
    free(converter->latest.items);
    free(converter->spans.items);
    name_table_deinit(&converter->group_names);
    name_table_deinit(&converter->keys);
}

/* Learns how the log ends its slices, and whether it has a graph. Returns whether it has any markers. */
static bool inspect_log(struct converter *converter)
{
    struct log *log = converter->log;
    bool has_markers = false;
    uint64_t untimed = 0;
    for (size_t i = 0; i < log->items.count; i++) {
        const struct item *item = &log->items.items[i];
        converter->has_graph |= item->kind == ITEM_ENTRY || item->kind == ITEM_EXIT;
        const char *text = marker_text(log, item);
        if (!text || !has_marker_letter(text))
            continue;
        untimed += item->time == UNKNOWN_TIME;
        has_markers |= item->time != UNKNOWN_TIME;
        struct marker marker;
        if (*text != 'E' || !split_marker(text, &marker))
            continue;
        if (marker.fields[0].length) {
            uint32_t name = tagged_name(log, marker.fields[0], "");
            *ARRAY_AT(converter->is_ended, name) = true;
        } else {
            stack_of(converter, item)->has_bare_ends = true;
        }
    }
    log_remark_count(log, untimed, "markers that stay plain events, for lack of a timestamp");
    return has_markers;
}

void log_convert_markers(struct log *log)
{
    struct converter converter = {.log = log};
    if (inspect_log(&converter)) {
        AUTO_FREE struct item *items = log->items.items;
        size_t count = log->items.count;
        memset(&log->items, 0, sizeof log->items);
        for (size_t i = 0; i < count && !log->is_full; i++)
            take(&converter, items[i]);
        abandon_spans(&converter);
    }
    log_remark_count(log, converter.unmatched,
                     "ends of slices or spans that stay plain events, since the log lacks their beginnings");
    log_remark_count(log, converter.malformed,
                     "markers that stay plain events, for lack of a pid, a name or a number");
    converter_deinit(&converter);
}
