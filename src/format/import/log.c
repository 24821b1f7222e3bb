#include "format/import/log.h"

#include "event/format_builder.h"
#include "ring/trace_buffer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void log_deinit(struct log *log)
{
    for (size_t i = 0; i < log->formats.count; i++)
        free((void *)log->formats.items[i].head);
    for (size_t i = 0; i < log->remarks.count; i++)
        free(log->remarks.items[i]);
    free(log->items.items);
    free(log->threads.items);
    free(log->formats.items);
    free(log->payloads.items);
    free(log->first_depths.items);
    free(log->remarks.items);
    free(log->overruns.items);
    free(log->last_callers.items);
    name_table_deinit(&log->thread_keys);
    name_table_deinit(&log->functions);
    name_table_deinit(&log->event_keys);
    id_map_deinit(&log->identities);
}

uint32_t log_thread(struct log *log, uint32_t tid, uint32_t pid, struct span name, uint32_t cpu)
{
    struct log_thread thread = {.tid = tid % INT32_MAX, .pid = pid % INT32_MAX};
    memcpy(thread.name, name.start, strnlen(name.start, min_u64(name.length, sizeof thread.name - 1)));
    uint32_t id = thread.tid ? thread.tid : UINT32_MAX - cpu;
    char key[64];
    snprintf(key, sizeof key, "%u %u %s", id, thread.pid, thread.name);
    uint32_t number = name_table_number(&log->thread_keys, span_of(key));
    if (number < log->threads.count)
        return number;
    if (!id_map_find(&log->identities, id))
        id_map_add(&log->identities, id, number);
    thread.identity = id_map_find(&log->identities, id)->value;
    ARRAY_PUSH(log->threads, thread);
    return number;
}

void log_add(struct log *log, struct item item)
{
    item.cpu = item.cpu < BUFFER_MAX_CPUS ? item.cpu : CPU_UNKNOWN;
    log->cpus = (uint32_t)max_u64(log->cpus, item.cpu == CPU_UNKNOWN ? 1 : item.cpu + 1U);
    if (!(log->is_full |= log->items.count == LOG_MAX_ITEMS))
        ARRAY_PUSH(log->items, item);
}

struct item *log_last_item(const struct log *log)
{
    return log->items.count ? &log->items.items[log->items.count - 1] : NULL;
}

void log_note_overruns(struct log *log, uint32_t thread, uint64_t count)
{
    if (!count)
        return;
    uint64_t *most = ARRAY_AT(log->overruns, log->threads.items[thread].identity);
    *most = max_u64(*most, min_u64(count, UINT32_MAX));
}

void log_note_cut(struct log *log, const char *container)
{
    ARRAY_PUSH(log->remarks, string_format("%s is cut short; it was read as far as it goes", container));
    log->uncounted_losses += !log->unplaced_losses;
    log->unplaced_losses += !log->unplaced_losses;
}

void log_remark_count(struct log *log, uint64_t count, const char *what)
{
    if (count)
        ARRAY_PUSH(log->remarks, string_format("%s: %" PRIu64, what, count));
}

static uint16_t id_of_number(size_t number)
{
    return number < EVENT_ID_LIMIT - FIRST_EVENT_ID ? (uint16_t)(FIRST_EVENT_ID + number) : 0;
}

static uint16_t add_format(struct log *log, const struct event_format *format)
{
    struct catalog_event *head =
        memcpy(allocate_zeroed(round_up(format->size, CATALOG_ALIGN), 1), format->head, format->size);
    head->id = id_of_number(log->formats.count);
    struct event_format copy = {.head = head};
    event_format_open(&copy, cursor_over(head, round_up(format->size, CATALOG_ALIGN)));
    ARRAY_PUSH(log->formats, copy);
    return head->id;
}

uint16_t log_event_id(struct log *log, const struct event_format *format)
{
    AUTO_FREE char *key = string_format("%s:%s", format->system, format->name);
    uint32_t number = name_table_number(&log->event_keys, span_of(key));
    return number == log->formats.count && id_of_number(number) ? add_format(log, format)
                                                                : id_of_number(number);
}

uint16_t log_text_event_id(struct log *log, struct span name, uint16_t flags)
{
    char key[256];
    name.length = min_u64(name.length, sizeof key / 2);
    snprintf(key, sizeof key, "%u %.*s", flags, (int)name.length, name.start);
    uint32_t number = name_table_number(&log->event_keys, span_of(key));
    if (number != log->formats.count || !id_of_number(number))
        return id_of_number(number);
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    struct format_builder builder;
    builder_begin(&builder, buffer, span_of("kernel"), name);
    builder.head.flags = flags;
    builder_add_field(&builder, (struct ftrail_field){4, 4, 1, FTRAIL_KIND_SIGNED, FTRAIL_SHAPE_DYNAMIC},
                      span_of("char"), span_of("text"));
    builder_begin_print(&builder, span_of("%s"));
    builder_append(&builder, span_of(", __get_str(text)"));
    struct event_format format;
    builder_end(&builder, &format);
    return add_format(log, &format);
}

void log_add_event(struct log *log, struct item item, uint16_t id, const void *fields, size_t size)
{
    size_t words = round_up(size, sizeof(uint32_t)) / sizeof(uint32_t);
    log->is_full |= !id;
    if (log->is_full)
        return;
    item.kind = ITEM_EVENT;
    item.name = id;
    item.value = log->payloads.count;
    ARRAY_RESERVE(log->payloads, item.value + 1 + words);
    log->payloads.items[item.value] = (uint32_t)(words * sizeof(uint32_t));
    memcpy(&log->payloads.items[item.value + 1], fields, size);
    log->payloads.count += 1 + words;
    log_add(log, item);
}

/* Copies the text with a NUL, and ends it with "..." if it has to be cut. Returns the size of the copy. */
static size_t put_text(char *to, size_t room, struct span text)
{
    size_t length = min_u64(text.length, room - 1);
    *(char *)mempcpy(to, text.start, length) = '\0';
    if (length < text.length)
        stpcpy(to + length - strlen("..."), "...");
    return length + 1;
}

/* Adds an event with a text after `fixed_size` bytes. The first four of those are set to the text's place. */
static void add_with_text(struct log *log, struct item item, uint16_t id, const void *fixed,
                          size_t fixed_size, struct span text)
{
    char fields[FTRAIL_RECORD_MAX_BYTES - FTRAIL_COMMON_BYTES];
    memcpy(fields, fixed, fixed_size);
    size_t size = put_text(fields + fixed_size, sizeof fields - fixed_size, text);
    memcpy(fields, &(uint32_t){(uint32_t)(size << 16 | (FTRAIL_COMMON_BYTES + fixed_size))},
           sizeof(uint32_t));
    log_add_event(log, item, id, fields, fixed_size + size);
}

void log_add_text_event(struct log *log, struct item item, struct span name, uint16_t flags, struct span text)
{
    add_with_text(log, item, log_text_event_id(log, name, flags), &(uint32_t){0}, sizeof(uint32_t), text);
}

const struct event_format *log_text_format(const struct log *log, const struct item *item)
{
    if (item->kind != ITEM_EVENT || item->name < FIRST_EVENT_ID)
        return NULL;
    const struct event_format *format = &log->formats.items[item->name - FIRST_EVENT_ID];
    /* Only the key of an event with a real format has a colon, between its system and its name. */
    return strchr(log->event_keys.names.items[item->name - FIRST_EVENT_ID], ':') ? NULL : format;
}

const char *log_event_text(const struct log *log, const struct item *item)
{
    const uint32_t *fields = &log->payloads.items[item->value + 1];
    return (const char *)fields + (*fields & UINT16_MAX) - FTRAIL_COMMON_BYTES;
}

void log_add_marker(struct log *log, struct item item, struct marker_payload payload, struct span text)
{
    add_with_text(log, item, log_text_event_id(log, span_of("tracing_mark_write"), EVENT_IS_MARKER), &payload,
                  sizeof payload, text);
}

void log_add_call(struct log *log, struct item item, struct call_details details, struct span arguments)
{
    /*
     * The kernel counts repeats for each CPU, and writes the count under whichever task makes the next call.
     */
    uint32_t identity = log->threads.items[item.thread].identity + 1;
    uint32_t *last_caller = ARRAY_AT(log->last_callers, min_u64(item.cpu, BUFFER_MAX_CPUS));
    if (details.repeats && *last_caller && *last_caller != identity)
        log->doubtful_repeats += details.repeats;
    *last_caller = identity;
    if (!details.repeats && !arguments.length) {
        item.kind = ITEM_FUNCTION;
        item.name = details.function;
        item.value = details.caller;
        log_add(log, item);
        return;
    }
    char fields[FTRAIL_RECORD_MAX_BYTES - FTRAIL_COMMON_BYTES];
    memcpy(fields, &details, sizeof details);
    size_t size = put_text(fields + sizeof details, sizeof fields - sizeof details, arguments);
    log_add_event(log, item, EVENT_ID_CALL_DETAILS, fields, sizeof details + size);
}

bool log_extend_stack(struct log *log, struct span function)
{
    const struct item *last = log_last_item(log);
    if (!last || last->kind != ITEM_EVENT || last->name != EVENT_ID_STACK || log->is_full)
        return false;
    /* A name's number stands for its address, until log_save() knows that. */
    uint32_t *size = &log->payloads.items[last->value];
    if (*size == sizeof(struct stack_payload) || span_is(function, "...")) {
        size[1 + offsetof(struct stack_payload, is_cut) / sizeof *size] = true;
        return true;
    }
    *size += sizeof(uint64_t);
    ARRAY_PUSH(log->payloads, name_table_number(&log->functions, function));
    ARRAY_PUSH(log->payloads, 0);
    return true;
}
