# shellcheck shell=bash disable=SC2154
# The speed of the readers, beside uftrace's.

reading_round() {
    take profile seconds "${one_core[@]}" "$ftrail" profile
    take uftrace_report seconds "${one_core[@]}" uftrace report --no-pager
    take report seconds "${one_core[@]}" "$ftrail" report
    take uftrace_replay seconds "${one_core[@]}" uftrace replay --no-pager
    take export seconds "${one_core[@]}" "$ftrail" export -F perfetto
    take uftrace_dump seconds "${one_core[@]}" sh -c 'uftrace dump --chrome >chrome.json'
    take "size uftrace_size" stat -c %s trace.pftrace chrome.json
    rm trace.pftrace chrome.json
}

section_reading() {
    prepare_workloads
    workloads duk-traced
    local size=$((2000000 / calls_a_round))
    "${uftrace_record[@]}" ./duk-traced "$size" >/dev/null
    "$ftrail" record --lossless ./duk-traced "$size" >/dev/null 2>messages
    expect_recorded calls 1500000
    table "Reading 2 million calls"
    ROUNDS=$(((ROUNDS + 2) / 3)) rounds reading_round
    rm -r uftrace.data
    result "\`profile\`" s profile
    result "The same, faster than \`uftrace report\`" × "uftrace_report / profile" goal ">= 7" guard ">= 2"
    result "\`report\`" s report
    result "The same, faster than \`uftrace replay\`" × "uftrace_replay / report" goal ">= 5" guard ">= 2"
    result "\`export -F perfetto\`" s export
    result "The same, faster than \`uftrace dump --chrome\`" × "uftrace_dump / export" goal ">= 5" guard ">= 2"
    result "Its file, smaller than that one's" × "uftrace_size / size" guard ">= 4"
}
