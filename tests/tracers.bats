#!/usr/bin/env bats
# A tracer is one file and one row, and a setting is one row. These tests edit a copy of the tree.

load helpers

copy_tree() {
    mkdir tree
    cp -a "$ROOT"/{LICENSE,README.md,docs,examples,include,meson.build,meson_options.txt,packaging,scripts,src,tests} tree
}

# The copy keeps its files' times, so with the objects and logs of the main build, ninja compiles only what an edit reaches.
build_tree() {
    [[ $BUILD == "$ROOT/build" ]] || skip "needs the objects of the plain build"
    meson setup tree/build tree >/dev/null
    cp -a "$BUILD"/{src,ftrail.p,libftrail*.p,.ninja_log,.ninja_deps} tree/build
    ninja -C tree/build >ninja.log ftrail src/launch/preload/libftrail.so.0 || fail "$(tail -30 ninja.log)"
    PATH=$PWD/tree/build:$PATH
}

@test "deleting nop's file and its row removes it everywhere, and the rest still works" {
    build shop
    ftrail record -p nop -o nop.trail ./shop >/dev/null
    matches "$(ftrail record --help) $(ftrail --complete 2 record -p '')" "nop, function.*"$'\n?'"nop"
    copy_tree
    rm tree/src/tracers/nop.c
    sed -i '/^ROW(nop)$/d' tree/src/tracers/list.h
    build_tree

    lacks '\bnop\b' ftrail record --help
    lacks '\bnop\b' ftrail run --help
    equal "$(ftrail --complete 2 record -p '' | xargs)" "function function_graph hwlat hwlat_detector lockhold wakeup wakeup_rt"
    run -2 ftrail record -p nop ./shop
    matches "$output" "unknown tracer 'nop'; choose one of function, function_graph,"
    ftrail set tracing_on 1
    equal "$(ftrail get available_tracers | sed 's/^wakeup_rt wakeup //')" "lockhold hwlat_detector hwlat function_graph function"
    equal "$(ftrail get current_tracer)" none
    run -1 diff <(tree/scripts/control_files.sh tree/build /dev/stdout) "$ROOT/docs/control-files.md"
    matches "$(grep '^[<>]' <<<"$output")" $'^> \\| `nop` [^\n]*$'

    ftrail record ./shop >/dev/null
    matches "$(ftrail report)" "# tracer: function_graph.* main\(\) \{"
    matches "$(ftrail report nop.trail)" "^# tracer: none"
    ftrail report "$ROOT/tests/fixtures/format-1-lockhold.trail" | head -1 | grep -qx '# tracer: lockhold'
}

@test "the docs' example of a new tracer works, and a build that lacks it says so" {
    build shop
    copy_tree
    sed -n '/^#include "tracers/,/^};/p' "$ROOT/docs/contributing.md" >tree/src/tracers/example.c
    echo 'ROW(example)' >>tree/src/tracers/list.h
    build_tree
    ftrail record -p example ./shop >/dev/null
    matches "$(ftrail report)" "^# tracer: example.* <-main"
    matches "$("$BUILD/ftrail" report 2>&1)" "does not have the tracer that made the trace"
}

@test "one row gives a new setting its default, its control file and its place in a live trail" {
    [[ -n ${THOROUGH-} ]] || skip "needs THOROUGH=1, since it compiles nearly everything again"
    copy_tree
    cat >>tree/src/shm/settings_list.h <<<'SETTING(uint32_t, sample_hz, WITH(.initial = 99),
        NUMBER_FILE(sample_hz, "sample_rate", 1000, "a rate up to 1000", 0, "samples a second"))'
    build_tree
    ftrail set tracing_on 1
    equal "$(ftrail get sample_rate)" 99
    ftrail set sample_rate 250
    equal "$(ftrail get sample_rate)" 250
    run ! ftrail set sample_rate 1001
    matches "$output" "sample_rate takes a rate up to 1000"
}

@test "the lint finds code that asks which tracer is on, and a setting with no row" {
    copy_tree
    tree/scripts/check_tracers.sh
    local code
    while read -r code; do
        echo "$code" >tree/src/cli/planted.c
        run -1 tree/scripts/check_tracers.sh
        matches "$output" "planted.c.*a property or a callback"
    done <<'END'
return tracer_of(settings) == &hwlat_tracer;
return tracers[3];
return settings->tracer.number == 3;
return 3 != tracer_of(settings)->traits.number;
return !trace->info.tracer;
switch (trace->info.tracer) {
return tracer_by_number(3);
return strcmp(tracer_of(settings)->name, "hwlat") == 0;
return span_is(span_of(tracer->name), "nop");
END
    rm tree/src/cli/planted.c
    sed -i 's/^struct settings {$/&\n    uint32_t planted;/' tree/src/shm/settings.h
    run -1 tree/scripts/check_tracers.sh
    matches "$output" "planted.*has no row"
}
