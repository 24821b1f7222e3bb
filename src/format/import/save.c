/*
 * Writes a log as a trail, so that every view reads it as it reads ftrail's own. The log's functions get
 * made-up addresses.
 */
#include "format/import/log.h"

#include "format/chunk_writer.h"
#include "format/columns.h"
#include "ring/encode.h"
#include "tracers/tracer.h"

#include <string.h>

#define IMAGE_ID 1
#define FUNCTION_BYTES 16

struct saver {
    const struct log *log;
    struct chunk_writer writer;
    uint32_t *ids;  /* by name */
    uint32_t *runs; /* by stretch */
    uint32_t *handlers;
    bool is_graph;
    uint64_t lost; /* since the last sync record */
    struct sync_payload sync;
    struct chunk_header header;
    uint32_t *end; /* of what `records` holds */
    uint32_t records[WORDS_IN(SUB_BUFFER_MAX_BYTES)];
    struct column_encoder encoder;
};

static void save(struct saver *saver, enum chunk_type type, const void *payload, size_t size)
{
    chunk_write(&saver->writer, (struct chunk_header){.type = type}, payload, size);
}

static void save_entry(struct saver *saver, enum catalog_type type, const void *payload, size_t size)
{
    struct catalog_entry entry = {(uint32_t)round_up(sizeof entry + size, CATALOG_ALIGN), type};
    AUTO_FREE char *bytes = allocate_zeroed(entry.size, 1);
    memcpy(mempcpy(bytes, &entry, sizeof entry), payload, size);
    save(saver, CHUNK_CATALOG, bytes, entry.size);
}

/* Where " [module]" starts, or else the name's end. */
static const char *module_tag(const char *name)
{
    const char *tag = strrchr(name, '[');
    return tag && tag > name + 1 && tag[-1] == ' ' && tag[strlen(tag) - 1] == ']' ? tag - 1
                                                                                  : name + strlen(name);
}

static int compare_modules(const void *a, const void *b, void *names)
{
    uint32_t first = *(const uint32_t *)a;
    uint32_t second = *(const uint32_t *)b;
    int order = strcmp(module_tag(((char **)names)[first]), module_tag(((char **)names)[second]));
    return order ? order : (first > second) - (first < second);
}

static uint64_t address_of(const struct saver *saver, uint64_t name)
{
    return name == NO_NAME ? 0 : (uint64_t)saver->ids[name] * FUNCTION_BYTES + 1;
}

static void save_module(struct saver *saver, const uint32_t *numbers, uint32_t count, uint32_t first_id)
{
    char *const *names = saver->log->functions.names.items;
    const char *tag = module_tag(names[numbers[0]]);
    /* A slice's name is shown bare, as one of the kernel's own is. */
    bool is_bare = strlen(tag) <= strlen(" []");
    size_t size = sizeof(struct catalog_module) + count * sizeof(struct catalog_function) + strlen(tag) +
                  sizeof "\0kernel";
    for (uint32_t i = 0; i < count; i++)
        size += strlen(names[numbers[i]]) + 1;
    AUTO_FREE struct catalog_module *module = allocate_zeroed(size, 1);
    *module = (struct catalog_module){.first_function = first_id,
                                      .function_count = count,
                                      .path = 1,
                                      .flags = is_bare ? MODULE_IS_PROGRAM : 0};
    struct catalog_function *functions = (struct catalog_function *)(module + 1);
    char *strings = (char *)(functions + count);
    char *end = is_bare ? stpcpy(strings + 1, *tag ? "atrace" : "kernel")
                        : mempcpy(strings + 1, tag + 2, strlen(tag) - 3);
    for (uint32_t i = 0; i < count; i++) {
        const char *name = names[numbers[i]];
        saver->ids[numbers[i]] = first_id + i;
        functions[i] = (struct catalog_function){(uint64_t)(first_id + i) * FUNCTION_BYTES, FUNCTION_BYTES,
                                                 (uint32_t)(++end - strings), true};
        end = mempcpy(end, name, (size_t)(module_tag(name) - name));
    }
    save_entry(saver, CATALOG_MODULE, module, size);
}

static void save_catalog(struct saver *saver)
{
    char **names = saver->log->functions.names.items;
    uint32_t count = (uint32_t)saver->log->functions.names.count;
    AUTO_FREE uint32_t *numbers = allocate_zeroed(count, sizeof *numbers);
    for (uint32_t i = 0; i < count; i++)
        numbers[i] = i;
    qsort_r(numbers, count, sizeof *numbers, compare_modules, names);
    AUTO_FREE struct catalog_image *image =
        allocate_zeroed(sizeof *image + count * sizeof(struct catalog_mapping), 1);
    struct catalog_mapping *mappings = (struct catalog_mapping *)(image + 1);
    image->id = IMAGE_ID;
    for (uint32_t first = 0, end = 0; first < count; first = end) {
        while (end < count && strcmp(module_tag(names[numbers[first]]), module_tag(names[numbers[end]])) == 0)
            end++;
        save_module(saver, numbers + first, end - first, first + 1);
        mappings[image->mapping_count++] =
            (struct catalog_mapping){(first + UINT64_C(1)) * FUNCTION_BYTES,
                                     (end + UINT64_C(1)) * FUNCTION_BYTES, .module = first + 1};
    }
    save_entry(saver, CATALOG_IMAGE, image, sizeof *image + image->mapping_count * sizeof *mappings);
    for (size_t i = 0; i < saver->log->formats.count; i++)
        save_entry(saver, CATALOG_EVENT, saver->log->formats.items[i].head,
                   saver->log->formats.items[i].size);
}

static size_t buffered_bytes(const struct saver *saver)
{
    return (size_t)(saver->end - saver->records) * sizeof *saver->records;
}

static void flush(struct saver *saver)
{
    struct record_counts counts;
    size_t size =
        columns_encode(&saver->encoder, (const uint8_t *)saver->records, buffered_bytes(saver), &counts);
    if (buffered_bytes(saver))
        chunk_write(&saver->writer, saver->header, saver->encoder.out, size);
    saver->header.first_record += saver->header.records;
    saver->header.records = 0;
    saver->end = saver->records;
}

/* Makes room for the item's record and counts it, starts a run if need be, and returns the record's place. */
static uint32_t *begin_record(struct saver *saver, const struct item *item)
{
    if (buffered_bytes(saver) + sizeof(struct sync_record) + FTRAIL_RECORD_MAX_BYTES > sizeof saver->records)
        flush(saver);
    const struct log_thread *thread = &saver->log->threads.items[item->thread];
    struct sync_payload sync = {
        .time = item->time,
        .thread = saver->is_graph ? item->stretch + 1 : thread_id_from_tid(thread->tid),
        .tid = thread->tid,
        .pid = thread->pid,
        .image = IMAGE_ID,
        .depth = saver->is_graph ? saver->log->first_depths.items[item->stretch] | (uint32_t)item->context
                                                                                       << SYNC_CONTEXT_SHIFT
                                 : item->context,
        .dropped = (uint32_t)min_u64(saver->lost, UINT32_MAX),
        .cpu = item->cpu,
        .flags = (uint16_t)(!saver->is_graph
                                ? SYNC_BY_TID
                                : saver->handlers[item->stretch] << SYNC_HANDLERS_SHIFT | SYNC_HAS_CONTEXT |
                                      (saver->log->has_durations ? 0 : SYNC_NO_CLOCK)),
    };
    memcpy(sync.name, thread->name, sizeof sync.name);
    if (!run_accepts(&saver->sync, &sync)) {
        sync.run = saver->runs[item->stretch]++;
        saver->sync = sync;
        saver->lost -= sync.dropped;
        saver->end = encode_sync(saver->end, &sync);
    }
    saver->header.records++;
    return saver->end;
}

static uint32_t id_of(const struct saver *saver, const struct item *item)
{
    return item->name == NO_NAME ? 0 : saver->ids[item->name];
}

static void put_wide(struct saver *saver, const struct item *item, enum wide_type type, uint64_t value)
{
    uint32_t function = type == WIDE_NOTHING ? 0 : id_of(saver, item);
    saver->end = encode_wide(begin_record(saver, item), item->time, type, function, value);
    saver->header.records -= !wide_is_counted(type);
}

static void resolve_call(const struct saver *saver, uint8_t *fields)
{
    struct call_details details;
    memcpy(&details, fields, sizeof details);
    details.function = saver->ids[details.function];
    details.caller = address_of(saver, details.caller);
    memcpy(fields, &details, sizeof details);
}

static void resolve_marker(const struct saver *saver, uint8_t *fields)
{
    struct marker_payload marker;
    memcpy(&marker, fields, sizeof marker);
    marker.name = saver->ids[marker.name];
    marker.track_name = saver->ids[marker.track_name];
    memcpy(fields, &marker, sizeof marker);
}

static void put_event(struct saver *saver, const struct item *item)
{
    const uint32_t *payload = &saver->log->payloads.items[item->value];
    uint32_t *out = encode_sized(begin_record(saver, item), item->time, (uint16_t)item->name, payload[0]);
    uint8_t *fields = (uint8_t *)out;
    size_t plain =
        item->name == EVENT_ID_STACK ? offsetof(struct stack_payload, return_addresses) : payload[0];
    out = encode_bytes(out, payload + 1, plain);
    for (size_t at = plain; at < payload[0]; at += sizeof(uint64_t))
        out = encode_bytes(out, &(uint64_t){address_of(saver, payload[1 + WORDS_IN(at)])}, sizeof(uint64_t));
    saver->end = out;
    const struct event_format *format = log_text_format(saver->log, item);
    if (item->name == EVENT_ID_CALL_DETAILS)
        resolve_call(saver, fields);
    else if (format && (format->head->flags & EVENT_IS_MARKER))
        resolve_marker(saver, fields);
}

static void put_item(struct saver *saver, const struct item *item)
{
    uint32_t *handlers = &saver->handlers[item->stretch];
    uint64_t span = span_make(item->value == UNKNOWN_TIME ? 0 : item->value, item->depth);
    if (item->has_result && item->kind != ITEM_ENTRY && item->kind != ITEM_ABANDONED)
        put_wide(saver, item, WIDE_RESULT, item->result);
    if (item->kind == ITEM_ENTRY) {
        saver->end = encode_entry(begin_record(saver, item), item->time, id_of(saver, item));
    } else if (item->kind == ITEM_EXIT || item->kind == ITEM_ABANDONED) {
        put_wide(saver, item, item->kind == ITEM_EXIT ? WIDE_EXIT : WIDE_ABANDONED, span);
    } else if (item->kind == ITEM_LONE_EXIT) {
        put_wide(saver, item, WIDE_SLOW_CALL, span);
    } else if (item->kind == ITEM_UNTIMED_EXIT) {
        put_wide(saver, item, WIDE_DEEP_EXIT, item->depth);
    } else if (item->kind == ITEM_FUNCTION) {
        put_wide(saver, item, WIDE_CALLER, address_of(saver, item->value));
    } else if (item->kind == ITEM_EVENT) {
        put_event(saver, item);
    } else if (item->kind == ITEM_LOST) {
        saver->lost += item->value;
    } else {
        *handlers = item->kind == ITEM_HANDLER_BEGIN ? (uint32_t)min_u64(*handlers + 1, UINT8_MAX)
                                                     : (uint32_t)excess_over(*handlers, 1);
        put_wide(saver, item, WIDE_NOTHING, 0);
    }
}

/* The tracer that would have written the log's records. Calls decide before a tracer's own records do. */
static const struct tracer *infer_tracer(const struct log *log)
{
    const struct tracer *writer = NULL;
    bool lists_calls = false;
    for (size_t i = 0; i < log->items.count; i++) {
        const struct item *item = &log->items.items[i];
        if (item->kind == ITEM_ENTRY || item->kind == ITEM_LONE_EXIT || item->kind == ITEM_UNTIMED_EXIT ||
            log->has_slices)
            return tracer_for_calls(CALLS_AS_GRAPH);
        if (item->kind == ITEM_FUNCTION || (item->kind == ITEM_EVENT && item->name == EVENT_ID_CALL_DETAILS))
            lists_calls = true;
        else if (!writer && item->kind == ITEM_EVENT)
            writer = tracer_for_record(tracer_default(), item->name);
    }
    if (lists_calls)
        return tracer_for_calls(CALLS_AS_LIST);
    return writer ? writer : tracer_default();
}

/*
 * Slices are shown with a time and a task on each line, as in the log that they came from. Their threads
 * alternate too often for a banner at each switch.
 */
static uint64_t options_of(const struct log *log)
{
    return DEFAULT_OPTIONS | (log->has_results ? OPTION_GRAPH_RETVAL : 0) |
           (log->has_slices ? OPTION_GRAPH_ABSTIME | OPTION_GRAPH_PROC : 0);
}

int log_save(const struct log *log, const char *name, int fd)
{
    AUTO_FREE struct saver *saver = allocate_zeroed(1, sizeof *saver);
    AUTO_FREE uint32_t *ids = allocate_zeroed(log->functions.names.count, sizeof *ids);
    AUTO_FREE uint32_t *counts = allocate_zeroed(2 * log->first_depths.count + 1, sizeof *counts);
    saver->log = log;
    saver->end = saver->records;
    saver->ids = ids;
    saver->runs = counts;
    saver->handlers = counts + log->first_depths.count;
    saver->header.type = CHUNK_RECORDS;
    chunk_writer_init(&saver->writer, fd);

    const struct tracer *tracer = infer_tracer(log);
    struct file_info info = {.tracer = tracer->traits.number,
                             .tick_source = TICKS_POSIX,
                             .cpus = log->cpus,
                             .thresh_ns = log->thresh_ns};
    info_set_options(&info, options_of(log));
    saver->is_graph = tracer->traits.calls == CALLS_AS_GRAPH;
    size_t size = sizeof info + sizeof "?" + strlen(name) + 1;
    AUTO_FREE char *payload = allocate_zeroed(size, 1);
    stpcpy(stpcpy(mempcpy(payload, &info, sizeof info), "?") + 1, name);
    save(saver, CHUNK_INFO, payload, size);
    for (size_t i = 0; i < log->remarks.count; i++)
        save_entry(saver, CATALOG_NOTE, log->remarks.items[i], strlen(log->remarks.items[i]) + 1);
    save_catalog(saver);

    struct file_end end = {.dropped = log->unplaced_losses};
    /* Each call that overran the kernel's stack would have had an entry and an exit. */
    for (size_t i = 0; i < log->overruns.capacity; i++)
        end.dropped += 2 * log->overruns.items[i];
    for (size_t i = 0; i < log->items.count; i++) {
        const struct item *item = &log->items.items[i];
        put_item(saver, item);
        end.dropped += item->kind == ITEM_LOST ? item->value : 0;
    }
    flush(saver);
    save(saver, CHUNK_END, &end, sizeof end);
    chunk_writer_deinit(&saver->writer);
    return saver->writer.failure;
}
