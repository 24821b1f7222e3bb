/* Filters and print formats, against C itself on seeded random records. */
#include "base/text.h"
#include "event/filter/filter.h"
#include "event/print/printing.h"
#include "sample_event.h"
#include "unit.h"

#include <errno.h>
#include <fnmatch.h>
#include <math.h>

#define PICK(array) (array)[random_below(COUNT_OF(array))]

static const int64_t integers[] = {0,    1,     -1,        2,         7,          -7,        127,      255,
                                   -128, 32767, INT32_MAX, INT32_MIN, UINT32_MAX, INT64_MAX, INT64_MIN};
static const double reals[] = {0, -0.0, 1, -1, 0.1, 2.5, -1e30, 1e-30, INFINITY, -INFINITY, NAN};
static const char *const paths[] = {"", "a", "ab", "/etc/ab", "bash"};

static struct event_record random_record(struct sample *sample)
{
    *sample = (struct sample){.prev_pid = (int32_t)PICK(integers),
                              .count = (uint32_t)PICK(integers),
                              .wide = PICK(integers),
                              .huge = (uint64_t)PICK(integers),
                              .real = PICK(reals),
                              .single = (float)PICK(reals),
                              .half = (int16_t)PICK(integers),
                              .byte = (uint8_t)PICK(integers),
                              .tiny = (int8_t)PICK(integers)};
    snprintf(sample->prev_comm, sizeof sample->prev_comm, "%s", PICK(paths));
    return sample_record(sample, PICK(paths));
}

static bool compare(size_t comparison, long double a, long double b)
{
    return (bool[]){a == b, a != b, a<b, a <= b, a> b, a >= b}[comparison];
}

/* Each of these appends an expression to `text`, and returns what it should give. */

static bool random_test(const struct sample *sample, FILE *text)
{
    static const char *const marks[] = {"==", "!=", "<", "<=", ">", ">="};
    static const char *const globs[] = {"a*", "*b", "*", "?", "*[/t]*", "bash"};
    size_t comparison = random_below(COUNT_OF(marks));
    int64_t integer = PICK(integers);
    double real = reals[random_below(COUNT_OF(reals) - 3)];
    const char *path = PICK(paths);
    const char *glob = PICK(globs);
    const struct {
        const char *name;
        long double value;
    } numbers[] = {{"prev_pid", sample->prev_pid}, {"wide", sample->wide},   {"half", sample->half},
                   {"tiny", sample->tiny},         {"count", sample->count}, {"huge", sample->huge},
                   {"byte", sample->byte}};
    size_t field = random_below(COUNT_OF(numbers));
    switch (random_below(8)) {
    case 0:
        return fprintf(text, "real %s %.17g", marks[comparison], real),
               compare(comparison, sample->real, real);
    case 1:
        return fprintf(text, "single%s%.17g", marks[comparison], real),
               compare(comparison, sample->single, (float)real);
    case 2:
        return fprintf(text, "path ~ \"%s\"", glob), fnmatch(glob, sample->tail, 0) == 0;
    case 3:
        return fprintf(text, "prev_comm %s '%s'", marks[comparison % 2], path),
               (strcmp(sample->prev_comm, path) != 0) == comparison % 2;
    case 4:
        return fprintf(text, "count & %#x", (unsigned)integer), sample->count & (unsigned)integer;
    default:
        fprintf(text, field < 4 ? "%s %s %ld" : "%s %s %lu", numbers[field].name, marks[comparison], integer);
        return compare(comparison, numbers[field].value,
                       field < 4 ? (long double)integer : (long double)(uint64_t)integer);
    }
}

static bool random_filter(const struct sample *sample, FILE *text, int depth)
{
    bool any = false;
    bool all = true;
    for (uint32_t left = 1 + random_below(3); left; left--) {
        bool negated = random_below(4) == 0;
        bool grouped = depth && random_below(3) == 0;
        fprintf(text, "%s%s", negated ? "!" : "", grouped ? "(" : "");
        all &= (grouped ? random_filter(sample, text, depth - 1) : random_test(sample, text)) != negated;
        bool ends_conjunction = left == 1 || random_below(2);
        fprintf(text, "%s%s", grouped ? ")" : "", left == 1 ? "" : ends_conjunction ? " || " : "&&");
        any |= ends_conjunction && all;
        all |= ends_conjunction;
    }
    return any;
}

TEST(filters_decide_as_c_does)
{
    struct event_format format = sample_format("\"\"");
    static struct filter filter;
    int accepted = 0;
    for (int round = 0; round < 100000; round++) {
        struct sample sample;
        struct event_record record = random_record(&sample);
        char text[4096] = "";
        FILE *stream = fmemopen(text, sizeof text, "w");
        bool expected = random_filter(&sample, stream, 2);
        fclose(stream);
        struct filter_failure failure;
        if (filter_compile(&filter, span_of(text), &format, &failure) < 0)
            fail_msg("%s: %s", text, failure.message);
        if (filter_accepts(&filter, record, NULL) != expected ||
            (filter.is_one_range &&
             (filter.tests[0].next[filter_field_in_range(filter.tests, record.bytes)] == FILTER_ACCEPT) !=
                 expected))
            fail_msg("round %d: %s", round, text);
        accepted += expected;
    }
    assert_in_range(accepted, 30000, 70000);
}

/* As Linux 6.12 answers. */
TEST(filters_fail_with_the_kernels_message_and_caret)
{
    static const struct {
        const char *text;
        size_t caret;
        const char *message;
    } cases[] = {
        {"prev_comm == bash", 14, "Invalid value (did you forget quotes)?"},
        {"prev_comm == \"bash", 13, "Missing matching quote"},
        {"nosuch == 1", 7, "Field not found"},
        {"prev_pid = 1", 10, "Invalid operator"},
        {"prev_pid == \"1\"", 13, "Expecting numeric field"},
        {"prev_pid ~ 1", 12, "Illegal operation for field type"},
        {"prev_comm > \"a\"", 13, "Illegal operation for field type"},
        {"(prev_pid == 1", 0, "Too many '('"},
        {"prev_pid == 1)", 13, "Too few '('"},
        {"prev_pid == 1 &&", 16, "Meaningless filter expression"},
        {"prev_pid", 8, "Invalid operator"},
        {"prev_pid == next_pid", 13, "Invalid value (did you forget quotes)?"},
    };
    struct event_format format = sample_format("\"\"");
    static struct filter filter;
    struct filter_failure failure;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(filter_compile(&filter, span_of(cases[i].text), &format, &failure), -EINVAL);
        assert_string_equal(failure.message, cases[i].message);
        assert_int_equal(failure.caret, cases[i].caret);
    }
    static const char *const refused[] = {"count == -1",
                                          "wide == 9223372036854775808",
                                          "huge == 18446744073709551616",
                                          "count == 08",
                                          "count == 1.5",
                                          "real & 1",
                                          "real == 1x",
                                          "path == 1",
                                          "count == 1 count == 2",
                                          "",
                                          "()"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_int_equal(filter_compile(&filter, span_of(refused[i]), &format, &failure), -EINVAL);
    char many[2048] = "";
    for (int tests = 1; tests <= FILTER_MAX_TESTS + 1; tests++) {
        text_append(many, sizeof many, "||", "byte == 1");
        assert_int_equal(filter_compile(&filter, span_of(many), &format, &failure) == 0,
                         tests <= FILTER_MAX_TESTS);
    }
}

static void assert_prints(struct event_record record, const char *print, const char *expected)
{
    struct event_type type = {.format = sample_format(print)};
    static char text[EVENT_TEXT_MAX_BYTES + 1];
    text[event_text(&type, record, NULL, text).length] = '\0';
    if (strcmp(text, expected) != 0)
        fail_msg("%s gives '%s', not '%s'", print, text, expected);
    event_type_deinit(&type);
}

/* The compiler and the reader get the same text. */
#define PRINTS_AS_C(...)                                                                                     \
    (snprintf(expected, sizeof expected, __VA_ARGS__), assert_prints(record, #__VA_ARGS__, expected))

TEST(print_formats_compute_as_c_does)
{
    for (int round = 0; round < 2000; round++) {
        struct sample sample;
        struct event_record record = random_record(&sample);
        const struct sample *REC = &sample;
        char expected[1024];
        PRINTS_AS_C("%d %u %ld %lu %hd %hhu %#x %+05d|%-6d|%o", REC->prev_pid, REC->count, REC->wide,
                    REC->huge, REC->half, REC->byte, REC->count, REC->tiny, REC->half, REC->byte);
        PRINTS_AS_C("%f %.2e %8.3g %a %%", REC->real, REC->single, REC->real / 4, REC->single * 2.0F + 1);
        PRINTS_AS_C("%d %d %ld %d", REC->half - REC->tiny - 3, REC->tiny * 2 + REC->half / 7 % 5,
                    REC->wide / -3 >> 2, ~REC->byte ^ (-REC->tiny | 1));
        PRINTS_AS_C("%d %d %d %d", REC->prev_pid < 0,
                    (unsigned)REC->prev_pid<REC->count, REC->wide >= REC->count, REC->real> 0.5 ||
                        !REC->byte);
        PRINTS_AS_C("%u %lu %lx", REC->count + 4000000000U, REC->huge * 3 - 0x10,
                    (unsigned long)REC->byte << 40 | 010);
        PRINTS_AS_C("%d %d %.3f %.1f", (signed char)REC->wide, (int)(uint16_t)REC->prev_pid,
                    (double)REC->half / 3, REC->byte ? 1 : 2.5);
        PRINTS_AS_C("%s|%-8s|%.2s|%*d|%.*f|%c",
                    REC->tiny > 0 ? "a\tb"
                    : REC->tiny   ? "\x41\101"
                                  : "",
                    REC->prev_comm, REC->prev_comm + 0, -4, REC->byte, 1, 2.25, 'a' + REC->byte % 26);
        PRINTS_AS_C("%d %d %s %d", (bool)REC->wide, REC->half ?: 7, &REC->prev_comm[0],
                    *(const uint8_t *)&REC->count);
        PRINTS_AS_C("%d %zu %zu %p", REC->prev_comm[0] == 'a' && *REC->prev_comm, sizeof(short),
                    sizeof REC->prev_comm, (void *)REC->huge);
    }
}

TEST(print_formats_mark_what_they_cannot_work_out)
{
    struct sample sample = {
        .wide = INT64_MIN, .real = 1e300, .byte = 13, .prev_comm = {'1', '2', '3', '4', '5', '6', '7', '8'}};
    struct event_record record = sample_record(&sample, "/tmp");
    assert_prints(
        record,
        "\"%d %ld %d %d %d %d\", 1 / REC->count, REC->wide / -1, 1 << 32, (int)REC->real, REC->prev_comm[8]",
        "? ? ? ? ? ?");
    assert_prints(record, "\"%s %s%n %s\", REC->prev_comm, __get_str(path), REC->huge, REC->byte",
                  "12345678 /tmp 0xd");
    assert_prints(record,
                  "\"%s|%s|%s\", __print_flags(REC->byte, \",\", {1, \"a\"}, {6, \"b\"}, {8, \"c\"}), "
                  "__print_flags(REC->count, \",\", {1, \"a\"}), __print_hex_str(REC->prev_comm, 100)",
                  "a,c,0x4||3132333435363738");
    sample.path = 8 << 16 | sizeof sample;
    assert_prints(record, "\"<%s>\", __get_str(path)", "<>");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(filters_decide_as_c_does),
        cmocka_unit_test(filters_fail_with_the_kernels_message_and_caret),
        cmocka_unit_test(print_formats_compute_as_c_does),
        cmocka_unit_test(print_formats_mark_what_they_cannot_work_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
