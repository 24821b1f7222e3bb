/*
 * Puts any bytes into the index of a sound trail, beneath the checksums, and reads the trail through every
 * view. The input is a series of edits. Each overwrites one byte of the Contents chunks' payloads, or of the
 * summary.
 */
#include "analysis/summary.h"
#include "format/chunk_reader.h"
#include "format/chunk_writer.h"
#include "format/contents.h"
#include "fuzz.h"
#include "read/trail_file.h"
#include "views.h"

#include <string.h>

/* scripts/fuzz.sh records it. It has a few dozen small chunks. */
#define SUBJECT "index.trail"
#define INTERVAL_RECORDS 200

struct edit {
    uint16_t place;
    uint8_t byte;
} __attribute__((packed));

static void apply(struct cursor edits, uint8_t *bytes, size_t size)
{
    for (struct edit edit; size && cursor_read(&edits, sizeof edit, &edit);)
        bytes[edit.place % size] = edit.byte;
}

/* Returns a copy of the subject up to its first Contents chunk, which it edits. The chunks before it stay in
 * place. */
static int edit_contents(struct cursor edits)
{
    AUTO_CLOSE int subject = open(SUBJECT, O_RDONLY);
    struct chunk_reader reader;
    if (chunk_reader_init(&reader, subject, SUBJECT, &(struct error){0}) < 0)
        abort();
    struct chunk_header header;
    uint64_t offset = sizeof(struct file_header);
    while (chunk_find(&reader, &offset, &header) && header.type != CHUNK_CONTENTS)
        offset += sizeof header + header.stored_bytes;
    AUTO_FREE uint8_t *start = allocate_zeroed(offset, 1);
    AUTO_FREE uint8_t *payload = allocate_zeroed(header.raw_bytes, 1);
    if (header.type != CHUNK_CONTENTS || read_all_at(subject, 0, offset, start) < 0 ||
        chunk_unpack(&reader, offset, &header, payload) < 0)
        abort();
    chunk_reader_deinit(&reader);
    apply(edits, payload, header.raw_bytes);
    struct chunk_packer packer;
    chunk_packer_init(&packer, 0);
    chunk_pack(&packer, PACKING_QUICK, header, payload, header.raw_bytes);
    int fd = file_holding(start, offset);
    write_all(fd, packer.chunk.items, packer.chunk.count);
    chunk_packer_deinit(&packer);
    return fd;
}

static void ignore(struct sink *sink, const struct event *event)
{
    (void)sink, (void)event;
}

static void use_summary(struct summary *summary, struct trace *trace)
{
    struct profile profile = {.trace = trace};
    struct profile_pass pass;
    profile_pass_init(&pass, &profile, ALL_TIME, NULL, NULL);
    summary_add_to(summary, &pass);
    profile_pass_deinit(&pass);
    struct table table = {0};
    profile_tabulate(&profile, &table);
    table_deinit(&table);
    profile_deinit(&profile);

    AUTO_FREE bool *chosen =
        memset(allocate_zeroed(trace->symbols.id_limit, 1), true, trace->symbols.id_limit);
    AUTO_FREE bool *wanted = summary_find_slowest(summary, chosen, 2, &(unsigned){0});
    struct sink sink = {.take = ignore, .adds_up_time = true};
    if (wanted)
        intervals_replay(
            &summary->intervals, trace,
            &(struct interval_work){.wanted = wanted, .workers = 1, .sinks = &(struct sink *){&sink}});
    struct narrowing *narrowing;
    if (narrowing_create(trace, &(struct narrowing_request){.min_duration = "20ms"}, &narrowing,
                         &(struct error){0}) < 0)
        abort();
    long_calls_replay(&summary->long_calls, narrowing, &sink, NULL);
    narrowing_destroy(narrowing);
}

static void edit_summary(struct trace *trace, struct cursor edits)
{
    static struct stored sound;
    struct summary summary;
    index_build(trace, NULL);
    if (!sound.bytes.count) {
        if (!summary_init(&summary, trace, NULL))
            abort();
        summary_encode(&summary, &sound);
        summary_deinit(&summary);
    }
    AUTO_FREE uint8_t *bytes =
        memcpy(allocate_zeroed(sound.bytes.count, 1), sound.bytes.items, sound.bytes.count);
    apply(edits, bytes, sound.bytes.count);
    if (summary_decode(&summary, trace, cursor_over(bytes, sound.bytes.count))) {
        use_summary(&summary, trace);
        summary_deinit(&summary);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct narrowing_request requests[] = {
        {0},
        {.threads = "*\n", .from = "26ms", .to = "27ms"},
        {.min_duration = "20ms"},
        {.min_duration = "1ms", .from = "10ms", .to = "50ms"},
    };
    struct cursor input = cursor_over(data, size);
    uint32_t choice = cursor_u32(&input);
    bool is_of_summary = choice >> 31;
    struct trace trace;
    if (trace_open_fd(&trace, edit_contents(is_of_summary ? (struct cursor){0} : input), SUBJECT,
                      &(struct error){0}) < 0)
        return 0;
    trace.interval_records = INTERVAL_RECORDS;
    if (is_of_summary)
        edit_summary(&trace, input);
    else
        view(&trace, &requests[choice % COUNT_OF(requests)], choice);
    trace_close(&trace);
    return 0;
}
