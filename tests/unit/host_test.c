/* What a trace says of the host that recorded it. */
#include "builder.h"
#include "read/input.h"
#include "unit.h"

static void expect_architecture(const char *path, const char *expected)
{
    struct trace trace;
    assert_int_equal(input_open(&trace, path, &(struct error){0}), 0);
    assert_string_equal(trace.host.architecture, expected);
    trace_close(&trace);
}

TEST(a_file_of_version_1_is_from_the_first_port)
{
    expect_architecture(KERNEL_SAMPLES "/../format-1-graph.trail", "x86-64");
}

TEST(a_file_keeps_the_architecture_that_wrote_it)
{
    struct builder *builder = builder_create(CALLS_AS_GRAPH);
    struct file_host host = {.name = "far", .architecture = "AArch64"};
    chunk_write(&builder->writer, (struct chunk_header){.type = CHUNK_HOST}, &host, sizeof host);
    builder_finish(builder);
    AUTO_FREE char *path = string_format("/dev/fd/%d", builder->writer.fd);
    expect_architecture(path, "AArch64");
    builder_destroy(builder);
}

TEST(a_file_without_a_host_has_no_architecture)
{
    struct builder *builder = builder_create(CALLS_AS_GRAPH);
    builder_finish(builder);
    AUTO_FREE char *path = string_format("/dev/fd/%d", builder->writer.fd);
    expect_architecture(path, "");
    builder_destroy(builder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_of_version_1_is_from_the_first_port),
        cmocka_unit_test(a_file_keeps_the_architecture_that_wrote_it),
        cmocka_unit_test(a_file_without_a_host_has_no_architecture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
