/* Reads any bytes as a .trail file, through every view: by itself, or cut and combined with others. */
#include "format/chunk_reader.h"
#include "format/chunk_writer.h"
#include "format/columns.h"
#include "fuzz.h"
#include "read/caveats.h"
#include "read/files/inputs.h"
#include "read/files/save.h"
#include "read/trail_file.h"
#include "views.h"

#include <fcntl.h>

#define MOST_PAYLOAD_BYTES (16 * KB)

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

static void ignore(const char *sentence)
{
    (void)sentence;
}

static void view_together(const int *fds, size_t count, const struct narrowing_request *request,
                          uint64_t options)
{
    char names[4][32];
    char *paths[COUNT_OF(names)];
    for (size_t i = 0; i < count; i++)
        snprintf(paths[i] = names[i], sizeof *names, "/dev/fd/%d", fds[i]);
    struct trace trace;
    if (inputs_open(&trace, (struct path_list){paths, count}, &(struct error){0}) < 0)
        return;
    view(&trace, request, options);
    caveats_of_trace(&trace, ignore);
    AUTO_CLOSE int saved = file_holding(NULL, 0);
    if (trace.streams.count <= BUFFER_MAX_STREAMS)
        trace_save(&trace, ALL_TIME, NULL, saved, NULL);
    trace_close(&trace);
}

/* The same records, as another recording from another host. */
static int make_stranger(const uint8_t *data, size_t size)
{
    int fd = file_holding(data, size);
    struct chunk_writer writer;
    chunk_writer_init(&writer, fd);
    struct file_host host = {.to_unix_ns = 1000, .name = "stranger"};
    chunk_write(&writer, (struct chunk_header){.type = CHUNK_HOST}, &host, sizeof host);
    chunk_write(&writer, (struct chunk_header){.type = CHUNK_IDENTITY},
                &(struct file_identity){.recording = 1}, sizeof(struct file_identity));
    chunk_writer_deinit(&writer);
    return fd;
}

/* Reads the file together with two cuts of it, and perhaps with another recording. */
static void cut_and_combine(struct trace *trace, const uint8_t *data, size_t size,
                            const struct narrowing_request *request, uint64_t choice)
{
    uint64_t time = replay_first_time(trace) + (choice >> 20) % (UINT64_C(1) << choice % 24);
    struct id_map thread = {0};
    id_map_add(&thread, 1 + choice % 2, 0);
    const int fds[] = {file_holding(NULL, 0), file_holding(NULL, 0), file_holding(data, size),
                       make_stranger(data, size)};
    trace_save(trace, (struct time_range){0, time}, choice % 5 ? NULL : &thread, fds[0], NULL);
    trace_save(trace, (struct time_range){time + choice % 3, UINT64_MAX}, NULL, fds[1], NULL);
    view_together(fds, 2 + choice / 7 % 3, request, (uint32_t)(choice >> 8));
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        close(fds[i]);
    id_map_deinit(&thread);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct event_request events[] = {{"all", "common_pid > 0"}, {"!*exit", NULL}};
    static const struct narrowing_request requests[] = {
        {0},
        {.functions = "*a*\n"},
        {.threads = "*\n", .from = "1us", .to = "30ms"},
        {.min_duration = "100ns"},
        {.events = events, .event_count = 1, .from = "2020-01-01 14:02"},
        {.events = events + 1, .event_count = 1, .min_duration = "10ns", .to = "@4000000000"},
    };
    /* The same bytes, as a scribbled ring would hand them to the recorder. */
    static struct column_encoder encoder;
    struct record_counts counts;
    columns_encode(&encoder, data, min_u64(size, SUB_BUFFER_MAX_BYTES), &counts);

    struct error error;
    struct trace trace;
    if (trace_open_fd(&trace, file_holding(data, size), "input", &error) < 0)
        return 0;
    uint64_t choice = hash_bytes(HASH_SEED, data, size) >> 16;
    trace.symbols.shows_lines = choice >> 40 & 1;
    const struct narrowing_request *request = &requests[choice % COUNT_OF(requests)];
    if (choice >> 44 < 6)
        cut_and_combine(&trace, data, size, request, choice);
    else
        view(&trace, request, (uint32_t)(choice >> 8));
    caveats_of_trace(&trace, ignore);
    trace_close(&trace);
    return 0;
}

/* Copies the file's chunks, and mutates the one numbered `target` beneath its checksums. */
static void rewrite(struct chunk_reader *reader, struct chunk_writer *writer, unsigned target, unsigned how)
{
    static uint8_t payload[MOST_PAYLOAD_BYTES];
    struct chunk_header header;
    for (uint64_t offset = sizeof(struct file_header); chunk_find(reader, &offset, &header);) {
        size_t size = header.raw_bytes;
        bool sound = size <= sizeof payload && chunk_unpack(reader, offset, &header, payload) == 0;
        offset += sizeof header + header.stored_bytes;
        if (!sound)
            continue;
        if (target-- == 0) {
            if (how % 8 == 0)
                chunk_write(writer, header, payload, size);
            if (how % 4 == 0)
                LLVMFuzzerMutate((uint8_t *)&header, sizeof header, sizeof header);
            else
                size = LLVMFuzzerMutate(payload, size, how % 4 == 1 || !size ? sizeof payload : size);
        }
        chunk_write(writer, header, payload, size);
    }
}

/* Checksums would turn nearly every plain mutation into the same "damaged chunk". */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    struct error error;
    struct chunk_reader reader;
    AUTO_CLOSE int input = file_holding(data, size);
    if (seed % 10 == 0 || chunk_reader_init(&reader, input, "input", &error) < 0)
        return LLVMFuzzerMutate(data, size, most);
    unsigned chunks = 0;
    struct chunk_header header;
    for (uint64_t offset = sizeof(struct file_header); chunk_find(&reader, &offset, &header); chunks++)
        offset += sizeof header + header.stored_bytes;

    AUTO_CLOSE int output = file_holding(NULL, 0);
    struct chunk_writer writer;
    chunk_writer_init(&writer, output);
    rewrite(&reader, &writer, chunks ? (seed >> 8) % chunks : 0, seed >> 4);
    size = min_u64(writer.bytes, most);
    read_all_at(output, 0, size, data);
    chunk_writer_deinit(&writer);
    chunk_reader_deinit(&reader);
    return size;
}
