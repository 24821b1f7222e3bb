/* Writes a small .trail file whose chunks unpack to far more. Usage: inflate KIND MEGABYTES */
#include "format/columns.h"
#include "format/format.h"
#include "program.h"

#include <string.h>
#include <zstd.h>

static uint8_t payload[MB];

static void put_chunks(struct chunk_header header, size_t size, long copies)
{
    static uint8_t stored[2 * MB];
    header.mark = CHUNK_MARK;
    header.raw_bytes = (uint32_t)size;
    header.stored_bytes = (uint32_t)ZSTD_compress(stored, sizeof stored, payload, size, 1);
    header.check = chunk_header_check(&header);
    for (long i = 0; i < copies; i++) {
        fwrite(&header, sizeof header, 1, stdout);
        fwrite(stored, header.stored_bytes, 1, stdout);
    }
}

/* One thread that enters calls and never leaves them. A reader keeps 32 bytes for each. */
static void put_open_calls(uint32_t thread)
{
    struct column_sizes sizes = {MB / 32, MB / 32};
    struct sync_payload sync = {.time = 1, .thread = thread, .tid = thread, .pid = 1};
    struct sized_record sized = {SIZED_SYNC, sizeof sync};
    uint8_t *ops = mempcpy(payload, &sizes, sizeof sizes);
    memset(ops, OP_FIRST_ENTRY + 1, sizes.ops);
    ops[0] = OP_SIZED;
    uint8_t *end = mempcpy(mempcpy(ops + sizes.ops + sizes.steps, &sized, sizeof sized), &sync, sizeof sync);
    put_chunks((struct chunk_header){.type = CHUNK_RECORDS}, (size_t)(end - payload), 1);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    long megabytes = strtol(argv[2], NULL, 10);
    struct file_header file = {.version = FILE_VERSION};
    memcpy(file.magic, FILE_MAGIC, sizeof file.magic);
    fwrite(&file, sizeof file, 1, stdout);
    if (strcmp(argv[1], "calls") == 0) {
        for (uint32_t thread = 1; thread <= megabytes; thread++)
            put_open_calls(thread);
    } else if (strcmp(argv[1], "catalog") == 0) {
        memcpy(payload, &(struct catalog_entry){sizeof payload, CATALOG_UNFINISHED},
               sizeof(struct catalog_entry));
        put_chunks((struct chunk_header){.type = CHUNK_CATALOG}, sizeof payload, megabytes);
    } else {
        memset(payload, 'x', sizeof payload - 1);
        put_chunks((struct chunk_header){.type = (uint16_t)strtol(argv[1], NULL, 10)}, sizeof payload,
                   megabytes);
    }
    return 0;
}
