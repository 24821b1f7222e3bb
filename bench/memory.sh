# shellcheck shell=bash disable=SC2154,SC2016
# The tools' memory. The recorder's must not grow with the trace, and a reader's grows only by the index.

# The peak kilobytes of the recorder (without the trail's pages), of profile, of report and of export.
peak_memory() {
    "$ftrail" record --lossless sh -c './duk-plain "$1" >/dev/null; cat /proc/$PPID/status' - \
        $(($1 / calls_a_round)) 2>messages |
        awk '/^VmHWM/ { peak = $2 } /^RssShmem/ { shared = $2 } END { print peak - shared }'
    expect_recorded calls $(($1 / 2))
    local command
    for command in profile report "export -F perfetto -o -"; do
        # shellcheck disable=SC2086
        /usr/bin/time -f %M -o peak "$ftrail" $command >/dev/null 2>>messages
        cat peak
    done
}

memory_round() {
    take "small_record small_profile small_report small_export" peak_memory 10000000
    take "record profile report export" peak_memory 100000000
}

section_memory() {
    prepare_workloads
    table "Peak memory for 100 million calls, rings aside"
    ROUNDS=1 rounds memory_round
    local command
    for command in record profile report export; do
        result "\`$command\`" MB "$command / 1024" guard "< 100"
    done
    result "\`record\`, against 10 million calls" × "record / small_record" goal "<= 1.1" guard "<= 2"
    result "\`report\` grows by" "bytes in 1,000 calls" "1024 * (report - small_report) / 90000" guard "<= 100"
}
