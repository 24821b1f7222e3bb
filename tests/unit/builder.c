#include "builder.h"

#include "base/io.h"
#include "control/files/options.h"
#include "format/columns.h"
#include "read/trail_file.h"
#include "ring/encode.h"
#include "unit.h"
#include "views/tables/results.h"

#define FUNCTION_BYTES 0x100
#define LOAD_ADDRESS 0x400000

static void save(struct builder *builder, enum chunk_type type, const void *payload, size_t size)
{
    assert_int_equal(chunk_write(&builder->writer, (struct chunk_header){.type = type}, payload, size), 0);
}

struct builder *builder_create(enum call_recording calls)
{
    struct builder *builder = allocate_zeroed(1, sizeof *builder);
    chunk_writer_init(&builder->writer, open_scratch_file());
    struct {
        struct file_info info;
        char strings[32];
    } start = {{.tracer = tracer_for_calls(calls)->traits.number,
                .tick_source = TICKS_POSIX,
                .low_options = DEFAULT_OPTIONS,
                .cpus = BUILDER_CPUS},
               "6.12.122+deb12-rt-amd64\0app"};
    save(builder, CHUNK_INFO, &start, sizeof start);
    return builder;
}

void builder_destroy(struct builder *builder)
{
    close(builder->writer.fd);
    chunk_writer_deinit(&builder->writer);
    for (size_t i = 0; i < builder->names.count; i++)
        free(builder->names.items[i]);
    free(builder->names.items);
    free(builder);
}

static uint32_t function_id(struct builder *builder, const char *name)
{
    for (size_t i = 0; i < builder->names.count; i++)
        if (strcmp(builder->names.items[i], name) == 0)
            return (uint32_t)i + 1;
    ARRAY_PUSH(builder->names, string_copy(name));
    return (uint32_t)builder->names.count;
}

uint64_t builder_address(struct builder *builder, const char *function)
{
    return LOAD_ADDRESS + (uint64_t)function_id(builder, function) * FUNCTION_BYTES;
}

static void flush(struct builder *builder)
{
    static struct column_encoder encoder;
    struct record_counts counts;
    size_t size = columns_encode(&encoder, builder->bytes, builder->size, &counts);
    struct chunk_header header = {.type = CHUNK_RECORDS,
                                  .stream = (uint16_t)builder->cpu,
                                  .first_record = builder->written[builder->cpu],
                                  .records = builder->records};
    assert_int_equal(chunk_write(&builder->writer, header, encoder.out, size), 0);
    builder->written[builder->cpu] += builder->records;
    builder->records = 0;
    builder->size = 0;
}

static void add(struct builder *builder, const void *bytes, size_t size)
{
    assert_true(builder->size + size <= sizeof builder->bytes);
    memcpy(builder->bytes + builder->size, bytes, size);
    builder->size += size;
}

static void add_record(struct builder *builder, const uint32_t *start, const uint32_t *end, bool is_counted)
{
    add(builder, start, (size_t)(end - start) * sizeof *start);
    builder->records += is_counted;
    builder->mark = 0;
}

void mark_next_untimed(struct builder *builder)
{
    builder->mark = RECORD_UNTIMED;
}

void add_run(struct builder *builder, uint64_t lost, struct sync_payload sync)
{
    flush(builder);
    builder->cpu = sync.cpu;
    builder->written[sync.cpu] += lost;
    sync.tid = sync.pid = sync.thread;
    sync.image = 1;
    uint32_t words[WORDS_IN(sizeof(struct sync_record))];
    add_record(builder, words, encode_sync(words, &sync), NULL);
}

void add_entry(struct builder *builder, uint64_t time, const char *function)
{
    uint32_t words[WORDS_IN(RECORD_ENTRY_BYTES)];
    add_record(builder, words, encode_entry(words, time, function_id(builder, function) | builder->mark),
               true);
}

void add_values(struct builder *builder, uint64_t time, uint16_t type, uint32_t word)
{
    uint32_t words[3];
    *encode_sized(words, time, SIZED_VALUES | type, sizeof word) = word;
    add_record(builder, words, words + COUNT_OF(words), false);
}

void add_exit(struct builder *builder, uint64_t time)
{
    uint32_t words[WORDS_IN(RECORD_EXIT_BYTES)];
    add_record(builder, words, encode_exit(words, time), true);
}

void add_wide(struct builder *builder, uint64_t time, enum wide_type type, const char *function,
              uint64_t value)
{
    uint32_t words[WORDS_IN(RECORD_WIDE_BYTES)];
    uint32_t *end = encode_wide(words, time, type, function_id(builder, function) | builder->mark, value);
    add_record(builder, words, end, wide_is_counted(type));
}

static void save_entry(struct builder *builder, enum catalog_type type)
{
    size_t size = round_up(builder->size + 1, CATALOG_ALIGN);
    memset(builder->bytes + builder->size, 0, size - builder->size);
    memcpy(builder->bytes, &(struct catalog_entry){(uint32_t)size, type}, sizeof(struct catalog_entry));
    save(builder, CHUNK_CATALOG, builder->bytes, size);
    builder->size = sizeof(struct catalog_entry);
}

void builder_finish(struct builder *builder)
{
    flush(builder);
    builder->size = sizeof(struct catalog_entry);
    uint32_t count = (uint32_t)builder->names.count;
    struct catalog_module module = {.first_function = 1, .function_count = count, .flags = MODULE_IS_PROGRAM};
    add(builder, &module, sizeof module);
    for (uint32_t i = 0, name = 1; i < count; name += (uint32_t)strlen(builder->names.items[i++]) + 1)
        add(builder, &(struct catalog_function){(i + UINT64_C(1)) * FUNCTION_BYTES, FUNCTION_BYTES, name, 1},
            sizeof(struct catalog_function));
    add(builder, "", 1);
    for (uint32_t i = 0; i < count; i++)
        add(builder, builder->names.items[i], strlen(builder->names.items[i]) + 1);
    save_entry(builder, CATALOG_MODULE);

    add(builder, &(struct catalog_image){1, 1}, sizeof(struct catalog_image));
    add(builder, &(struct catalog_mapping){LOAD_ADDRESS, UINT32_MAX, LOAD_ADDRESS, 1, 0},
        sizeof(struct catalog_mapping));
    save_entry(builder, CATALOG_IMAGE);
    save(builder, CHUNK_END, &(struct file_end){0}, sizeof(struct file_end));
}

/* With NULL options, the profile. */
static char *view(struct builder *builder, const char *options, const struct text_folding *folding)
{
    struct error error;
    struct trace trace;
    struct narrowing *narrowing = NULL;
    assert_int_equal(trace_open_fd(&trace, dup(builder->writer.fd), "built", &error), 0);
    assert_int_equal(narrowing_create(&trace, &(struct narrowing_request){0}, &narrowing, &error), 0);
    AUTO_CLOSE int fd = open_scratch_file();
    struct output *output = output_create(fd, false);
    if (options) {
        uint64_t bits = DEFAULT_OPTIONS;
        assert_int_equal(options_apply(&bits, options, &error), 0);
        if (folding)
            text_report_folded(&trace, narrowing, bits, *folding, output, NULL);
        else
            text_report(&trace, narrowing, bits, output, NULL);
    } else {
        struct profile profile;
        struct table table = {0};
        profile_init(&profile, &trace, narrowing, PROFILE_FUNCTIONS, NULL, NULL);
        profile_tabulate(&profile, &table);
        /* The first four columns. */
        for (size_t column = 4; column < table.column_count; column++)
            table.columns[column].key = NULL;
        table_print(&table, TABLE_CSV, output);
        table_deinit(&table);
        profile_deinit(&profile);
    }
    assert_int_equal(output_destroy(output), 0);
    assert_true(trace.source->first_damage == UINT64_MAX);
    narrowing_destroy(narrowing);
    trace_close(&trace);

    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    char *text = allocate_zeroed(size + 1, 1);
    assert_int_equal(read_all_at(fd, 0, size, text), 0);
    return text;
}

char *builder_report(struct builder *builder, const char *options)
{
    return view(builder, options, NULL);
}

char *builder_folded_report(struct builder *builder, const char *options, struct text_folding folding)
{
    return view(builder, options, &folding);
}

char *builder_profile(struct builder *builder)
{
    return view(builder, NULL, false);
}
