/* Small parts, mostly against an independent model on seeded random input. */
#include "base/id_map.h"
#include "base/memory.h"
#include "base/parse.h"
#include "base/text.h"
#include "control/files/files.h"
#include "event/glob.h"
#include "read/timeline.h"
#include "shm/live.h"
#include "unit.h"

#include <errno.h>
#include <fnmatch.h>

static void random_text(char *out, size_t size, const char *const *pieces, uint32_t count)
{
    out[0] = '\0';
    for (uint32_t left = random_below(7); left; left--)
        text_append(out, size, "", pieces[random_below(count)]);
}

TEST(globs_match_as_fnmatch_does)
{
    static const char *const pieces[] = {"a",    "b",    "c",     "]",    "*",   "?",
                                         "[ab]", "[!a]", "[a-c]", "[]b]", "\\*", "\\a"};
    int matched = 0;
    for (int round = 0; round < 200000; round++) {
        char glob[64];
        char text[64];
        random_text(glob, sizeof glob, pieces, COUNT_OF(pieces));
        random_text(text, sizeof text, pieces, 5);
        bool expected = fnmatch(glob, text, 0) == 0;
        if (glob_matches(span_of(glob), span_of(text)) != expected)
            fail_msg("'%s' against '%s'", glob, text);
        matched += expected;
    }
    assert_true(matched > 5000);
}

static int write_file(struct control *draft, const char *path, const char *text, enum write_mode mode)
{
    struct error error;
    struct place place;
    assert_int_equal(control_resolve(draft, path, true, &place, &error), 0);
    return control_write(draft, place, span_of(text), mode, &error);
}

TEST(glob_files_split_words_but_not_names)
{
    static const char *const cases[][2] = {
        {" a\tb\r\nc ", "a\nb\nc\n"},
        {"\xef\xbb\xbfmain", "main\n"},
        {"f<int, g<a> >::h (anonymous namespace)::i", "f<int, g<a> >::h\n(anonymous namespace)::i\n"},
        {"operator new a::operator< b::operator<< my_operator c",
         "operator new\na::operator<\nb::operator<<\nmy_operator\nc\n"},
        {"a::operator> b operator< <int> d", "a::operator>\nb\noperator< <int>\nd\n"},
        {"f [libz] [ab]c", "f:mod:libz\n[ab]c\n"},
        {"a b a", "b\na\n"},
    };
    AUTO_CONTROL struct control draft;
    control_init_draft(&draft);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(write_file(&draft, "set_ftrace_filter", cases[i][0], WRITE_REPLACE), 0);
        assert_string_equal(draft.settings->globs[GLOBS_FILTER], cases[i][1]);
    }
}

TEST(a_refused_write_changes_nothing)
{
    AUTO_CONTROL struct control draft;
    control_init_draft(&draft);
    assert_int_equal(write_file(&draft, "set_graph_function", "kept", WRITE_APPEND), 0);
    assert_int_equal(write_file(&draft, "current_tracer", " function \n", WRITE_REPLACE), 0);
    AUTO_FREE struct settings *before = memcpy(malloc(sizeof *before), draft.settings, sizeof *before);
    AUTO_FREE char *too_long = string_format("first %070000d", 1);
    assert_int_equal(write_file(&draft, "set_graph_function", too_long, WRITE_REPLACE), -ENOSPC);
    assert_int_equal(write_file(&draft, "trace_options", "sym-addr nonsense", WRITE_REPLACE), -EINVAL);
    assert_int_equal(write_file(&draft, "current_tracer", "FUNCTION", WRITE_REPLACE), -EINVAL);
    assert_memory_equal(draft.settings, before, sizeof *before);
}

TEST(every_setting_is_copied_and_compared)
{
    static const size_t offsets[] = {
#define SETTING(type, name, ...) offsetof(struct settings, name),
#include "shm/settings_list.h"
#undef SETTING
    };
    AUTO_FREE struct settings *changed = allocate_zeroed(1, sizeof *changed);
    AUTO_FREE struct settings *copy = allocate_zeroed(1, sizeof *copy);
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        settings_init(changed);
        /* Only the texts of triggers that are in use count. */
        changed->event_triggers = slot_bit(0);
        settings_copy(copy, changed);
        assert_true(settings_equal(copy, changed));
        ((uint8_t *)changed)[offsets[i]] ^= 1;
        assert_false(settings_equal(copy, changed));
        settings_copy(copy, changed);
        assert_true(settings_equal(copy, changed));
    }
}

TEST(a_copy_of_scribbled_settings_has_valid_indexes_and_strings)
{
    AUTO_FREE struct settings *scribbled = allocate_zeroed(1, sizeof *scribbled);
    AUTO_FREE struct settings *copy = allocate_zeroed(1, sizeof *copy);
    settings_copy(copy, memset(scribbled, 0xfe, sizeof *scribbled));
    assert_true(copy->last_buffer < BUFFER_SET_LIMIT && copy->spare_buffers < BUFFER_SET_LIMIT);
    assert_true(copy->clock < TRACE_CLOCK_COUNT && copy->tracer.calls < CALL_RECORDING_COUNT);
    assert_true(copy->triggers[1].action < TRIGGER_ACTION_COUNT);
    assert_int_equal(copy->pids[PIDS_FOR_EVENTS].count, PID_LIST_LIMIT);
    assert_int_equal(strlen(copy->name), INSTANCE_NAME_BYTES - 1);
    assert_int_equal(strlen(copy->events[LISTENER_COUNTERS].filters), EVENT_RULES_BYTES - 1);
}

TEST(tracers_keep_the_numbers_that_files_have_and_share_none)
{
    static const char *const saved[] = {"nop",      "function", "function_graph", "hwlat", "hwlat_detector",
                                        "lockhold", "wakeup",   "wakeup_rt"};
    for (size_t i = 0; tracers[i]; i++) {
        uint8_t number = tracers[i]->traits.number;
        assert_ptr_equal(tracer_by_number(number), tracers[i]);
        if (number < COUNT_OF(saved))
            assert_string_equal(tracers[i]->name, saved[number]);
    }
}

TEST(times_parse_whole_or_not_at_all)
{
    uint64_t ns;
    assert_true(parse_duration("1.5ms", &ns) && ns == 1500000);
    assert_true(parse_duration(".25 s", &ns) && ns == 250000000);
    assert_true(parse_scaled("5.517995", NS_PER_S, &ns) && ns == 5517995000);
    static const char *const bad[] = {"",      "5",     "ms",   "-1ms",
                                      "1,5ms", "1e3ms", "5msx", "99999999999999999999s"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(parse_duration(bad[i], &ns));
}

TEST(escaping_keeps_text_and_stops_controls)
{
    AUTO_FREE char *text = text_escape("é€😀\x1b\x7f\xc2\x9b\xc0\x80\xed\xa0\x80\xe2\x82");
    assert_string_equal(text, "é€😀\\x1b\\x7f\\xc2\\x9b\\xc0\\x80\\xed\\xa0\\x80\\xe2\\x82");
}

TEST(an_id_map_agrees_with_an_array)
{
    enum {
        IDS = 300
    };
    uint32_t model[IDS] = {0};
    struct id_map map = {0};
    for (uint32_t round = 1; round < 100000; round++) {
        uint32_t id = 1 + random_below(IDS - 1);
        const struct id_map_cell *cell = id_map_find(&map, id);
        assert_int_equal(cell ? cell->value : 0, model[id]);
        if (cell)
            id_map_remove(&map, id);
        else
            id_map_add(&map, id, round);
        model[id] = cell ? 0 : round;
    }
    id_map_deinit(&map);
}

TEST(rings_never_overlap_and_defaults_keep_to_the_cap)
{
    static uint8_t cursors[BUFFER_MAX_STREAMS * sizeof(struct stream_cursor)];
    for (uint32_t cpus = 1; cpus <= BUFFER_MAX_CPUS; cpus += 1 + cpus / 3) {
        struct buffer_shape usual = live_default_shape(TRAIL_STREAMING, cpus, UINT64_MAX);
        assert_true(buffer_bytes(&usual, buffer_streams(&usual)) <= DEFAULT_RINGS_MAX_BYTES);
        uint64_t kb = 1 + random_below(3000);
        struct buffer_shape shape = buffer_shape_for(cpus, kb);
        assert_true(buffer_valid(&shape) && (uint64_t)shape.sub_bytes * shape.subs_per_cpu >= kb * KB);
        uint64_t end = buffer_streams(&shape) * sizeof(struct stream_cursor);
        for (uint32_t stream = 0; stream < buffer_streams(&shape); stream++) {
            struct ring ring =
                buffer_ring(&(struct trace_buffer){.place.shape = shape, .bytes = cursors}, stream);
            assert_true(ring.offset >= end && ring.offset % ring.sub_bytes == 0 && ring.sub_count >= 2);
            end = ring.offset + (uint64_t)ring.sub_bytes * ring.sub_count;
        }
        assert_int_equal(end, buffer_bytes(&shape, buffer_streams(&shape)));
    }
}

TEST(the_timeline_follows_its_points)
{
    struct timeline timeline = {0};
    static const struct clock_point points[] = {{1000, 5000}, {3000, 6000}, {2000, 1}, {5000, 8000}};
    for (size_t i = 0; i < COUNT_OF(points); i++)
        timeline_add(&timeline, points[i]);
    timeline_finish(&timeline);
    assert_int_equal(timeline_ns(&timeline, 2000), 5500);
    assert_int_equal(timeline_ns(&timeline, 4000), 7000);
    assert_int_equal(timeline_ns(&timeline, 9000), 11000);
    assert_int_equal(timeline_ns(&timeline, 600), 4700);
    assert_int_equal(timeline_ticks(&timeline, 5500), 2000);
    assert_int_equal(timeline_duration(&timeline, 400), 300);
    timeline_deinit(&timeline);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(globs_match_as_fnmatch_does),
        cmocka_unit_test(glob_files_split_words_but_not_names),
        cmocka_unit_test(a_refused_write_changes_nothing),
        cmocka_unit_test(every_setting_is_copied_and_compared),
        cmocka_unit_test(a_copy_of_scribbled_settings_has_valid_indexes_and_strings),
        cmocka_unit_test(tracers_keep_the_numbers_that_files_have_and_share_none),
        cmocka_unit_test(times_parse_whole_or_not_at_all),
        cmocka_unit_test(escaping_keeps_text_and_stops_controls),
        cmocka_unit_test(an_id_map_agrees_with_an_array),
        cmocka_unit_test(rings_never_overlap_and_defaults_keep_to_the_cap),
        cmocka_unit_test(the_timeline_follows_its_points),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
