/*
 * Scribbles on a valid live trail, as a traced program with a wild pointer might, and then reads it in every
 * way that the tools do. The valid trails are the files in ./trails, which scripts/fuzz.sh makes.
 *
 * An input is a byte that chooses the trail, and then a list of struct scribble.
 */
#include "control/files/pipe.h"
#include "fuzz.h"
#include "read/live_copy.h"
#include "views.h"

#include <glob.h>
#include <sys/stat.h>

#define BLOCK_BYTES 64
#define MOST_SCRIBBLES 64
#define MOST_PIPE_READS 8

enum region {
    REGION_HEADER,
    REGION_INSTANCES,
    REGION_SHADOW_STACKS,
    REGION_SETTINGS,
    REGION_CATALOG,
    REGION_CURSORS,
    REGION_RINGS, /* and the other extents */
    REGION_COUNT,
};

struct scribble {
    uint8_t region;
    uint8_t
        how; /* bits 0 and 1 give the width, bit 2 adds instead of storing, and bit 3 moves on from `block` */
    uint16_t block; /* among those of the region that are in use */
    uint16_t offset;
    uint64_t value;
} __attribute__((packed));

struct block {
    uint64_t offset;
    uint8_t bytes[BLOCK_BYTES];
};

/* A trail is hundreds of megabytes of zeros, so only its other blocks are kept, and scribbles aim at those.
 */
struct valid_trail {
    uint64_t size;
    ARRAY(struct block) blocks[REGION_COUNT];
};

static ARRAY(struct valid_trail) trails;

static bool holds_cursors(const struct trail *trail, uint64_t offset)
{
    for (uint32_t index = 0; index < INSTANCE_LIMIT; index++) {
        uint32_t version = trail->header->instances[index].version;
        for (uint32_t i = 0; version && i < BUFFER_SET_LIMIT; i++) {
            const struct buffer_place *place = &trail_settings(trail, index, version)->buffers[i];
            if (place->serial && offset - place->offset < buffer_bytes(&place->shape, 0))
                return true;
        }
    }
    return false;
}

static enum region region_at(const struct trail *trail, uint64_t offset)
{
    if (offset - offsetof(struct trail_header, instances) < sizeof trail->header->instances)
        return REGION_INSTANCES;
    if (offset < TRAIL_SHADOW_STACKS_OFFSET)
        return REGION_HEADER;
    if (offset < TRAIL_SETTINGS_OFFSET)
        return REGION_SHADOW_STACKS;
    if (offset < TRAIL_CATALOG_OFFSET)
        return REGION_SETTINGS;
    if (offset < TRAIL_EXTENTS_OFFSET)
        return REGION_CATALOG;
    return holds_cursors(trail, offset) ? REGION_CURSORS : REGION_RINGS;
}

static void load_trail(const char *path)
{
    static const uint8_t zeros[BLOCK_BYTES];
    AUTO_CLOSE int fd = open(path, O_RDWR);
    struct trail trail;
    if (trail_map(&trail, fd) < 0)
        abort();
    struct valid_trail valid = {.size = (uint64_t)lseek(fd, 0, SEEK_END)};
    for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0;) {
        for (off_t end = lseek(fd, at, SEEK_HOLE); at < end; at += BLOCK_BYTES) {
            struct block block = {.offset = (uint64_t)at};
            read_all_at(fd, block.offset, BLOCK_BYTES, block.bytes);
            enum region region = region_at(&trail, block.offset);
            if (memcmp(block.bytes, zeros, BLOCK_BYTES) != 0)
                ARRAY_PUSH(valid.blocks[region], block);
        }
    }
    trail_unmap(&trail);
    ARRAY_PUSH(trails, valid);
}

static void load_trails(void)
{
    glob_t found;
    if (glob("trails/*", 0, NULL, &found) != 0 || !found.gl_pathc)
        abort();
    for (size_t i = 0; i < found.gl_pathc; i++)
        load_trail(found.gl_pathv[i]);
    globfree(&found);
}

static void apply(const struct valid_trail *valid, struct scribble scribble, uint8_t *file)
{
    enum region region = scribble.region % REGION_COUNT;
    if (!valid->blocks[region].count)
        return;
    size_t width = (size_t)1 << (scribble.how & 3);
    uint64_t at = valid->blocks[region].items[scribble.block % valid->blocks[region].count].offset +
                  (scribble.how & 8 ? scribble.offset : scribble.offset % BLOCK_BYTES) / width * width;
    if (at >= valid->size)
        return;
    uint64_t value = 0;
    if (scribble.how & 4)
        memcpy(&value, file + at, width);
    value += scribble.value;
    memcpy(file + at, &value, width);
}

static int scribbled_copy(const struct valid_trail *valid, const uint8_t *data, size_t size)
{
    int fd = file_holding(NULL, 0);
    uint8_t *file = ftruncate(fd, (off_t)valid->size) < 0
                        ? MAP_FAILED
                        : mmap(NULL, valid->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (file == MAP_FAILED)
        abort();
    for (enum region region = 0; region < REGION_COUNT; region++)
        for (size_t i = 0; i < valid->blocks[region].count; i++)
            memcpy(file + valid->blocks[region].items[i].offset, valid->blocks[region].items[i].bytes,
                   BLOCK_BYTES);
    for (size_t i = 0; i < min_u64(size / sizeof(struct scribble), MOST_SCRIBBLES); i++)
        apply(valid, ((const struct scribble *)data)[i], file);
    munmap(file, valid->size);
    return fd;
}

static void drain_pipe(const struct control *control, struct place place)
{
    static char bytes[64 * KB];
    struct pipe *pipe;
    if (pipe_open(control, place, &pipe, &(struct error){0}) < 0)
        return;
    for (int reads = 0; reads < MOST_PIPE_READS && pipe_read(pipe, bytes, sizeof bytes) > 0;)
        reads++;
    pipe_close(pipe);
}

static void read_file(struct control *control, const char *path, FILE *out)
{
    struct error error;
    struct place place;
    if (control_resolve(control, path, false, &place, &error) < 0)
        return;
    if (place.file->flags & FILE_IS_PIPE)
        drain_pipe(control, place);
    else
        control_read(control, place, out, &error);
}

static void read_instance(struct live_trail *live, const char *name, uint32_t choice)
{
    /* The files on events are left out, because they also list the kernel's. */
    static const char *const quick_files[] = {
        "available_filter_functions",
        "buffer_size_kb",
        "current_tracer",
        "dynamic_events",
        "enabled_functions",
        "error_log",

        "hwlat_detector/cpumask",
        "hwlat_detector/mode",
        "kallsyms",
        "per_cpu/cpu0/buffer_size_kb",
        "set_event_pid",
        "set_ftrace_filter",
        "stack_trace",
        "trace_clock",
        "trace_options",
        "trace_stat/function0",
        "tracing_cpumask",
        "tracing_max_latency",
        "tracing_thresh",
    };
    static const char *const slow_files[] = {
        "trace",          "snapshot",   "per_cpu/cpu0/stats",
        "saved_cmdlines", "trace_pipe", "per_cpu/cpu0/trace_pipe_raw",
    };
    AUTO_CONTROL struct control control = {0};
    if (control_init(&control, live, span_of(name), false, &(struct error){0}) < 0)
        return;
    FILE *out = fopen("/dev/null", "we");
    /* Each input takes one way only, which makes for many more inputs in a second. */
    size_t way = (choice >> 12) % (COUNT_OF(slow_files) + 4);
    if (way < COUNT_OF(slow_files)) {
        read_file(&control, slow_files[way], out);
    } else if (way == COUNT_OF(slow_files)) {
        for (size_t i = 0; i < COUNT_OF(quick_files); i++)
            read_file(&control, quick_files[i], out);
    } else {
        struct trace trace;
        trace_open_live_copy(&trace, control.instance);
        view(&trace, &(struct narrowing_request){0}, choice);
        trace_close(&trace);
    }
    fclose(out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!trails.count)
        load_trails();
    if (!size)
        return 0;
    AUTO_CLOSE int fd = scribbled_copy(&trails.items[data[0] % trails.count], data + 1, size - 1);
    struct live_trail live;
    if (live_reopen(&live, &(struct live_trail){.fd = fd, .name = "input"}, &(struct error){0}) < 0)
        return 0;
    uint32_t choice = (uint32_t)(hash_bytes(HASH_SEED, data, size) >> 16);
    live_check_refusals(&live, &(struct error){0});
    live_count_processes(&live);
    read_instance(&live, "", choice);
    read_instance(&live, "second", choice);
    live_close(&live);
    return 0;
}
