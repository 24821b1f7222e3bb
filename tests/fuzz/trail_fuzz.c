/* Reads any bytes as a .trail file, through every view. */
#include "format/chunk_reader.h"
#include "format/chunk_writer.h"
#include "format/columns.h"
#include "fuzz.h"
#include "read/caveats.h"
#include "read/trail_file.h"
#include "views.h"

#include <fcntl.h>

#define MOST_PAYLOAD_BYTES (16 * KB)

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

static void ignore(const char *sentence)
{
    (void)sentence;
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
    view(&trace, &requests[choice % COUNT_OF(requests)], (uint32_t)(choice >> 8));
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
