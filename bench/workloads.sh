# shellcheck shell=bash disable=SC2154
# The workloads that several sections share. Each times itself, so start-up is left out.

# Nanoseconds for two back-to-back reads of the TSC.
floor() {
    "${one_core[@]}" ./loop-plain floor
}

# Each of these two prints the nanoseconds that it took for each of about CALLS calls: WORKLOAD BUILD CALLS [PREFIX]...
leaf() {
    "${@:3}" "./loop-$1" leaf "$2" 2>messages
}

duktape() {
    local size=$(($2 / calls_a_round + 1))
    "${@:3}" "./duk-$1" $size 2>messages | awk -v calls=$((size * calls_a_round)) '{ print $4 / calls }'
}

# Builds them, and counts Duktape's calls in a round of its script.
prepare_workloads() {
    workloads loop-plain duk-plain
    "$ftrail" record --lossless ./duk-plain 100 >/dev/null 2>messages
    expect_recorded calls 100000
    calls_a_round=$(($(recorded calls) / 100))
}

# flight WORKLOAD BUILD CALLS [FLAG]...: the rings hold only the last of its calls.
flight() {
    "$1" "$2" "$3" "${two_cores[@]}" "$ftrail" record --flight "${@:4}" "${one_core[@]}"
    # Under a threshold, only main is sure to be there.
    expect_recorded calls "$([[ $* == *--thresh* ]] && echo 1 || echo 1000)"
}

# Makes ./redis-server, and sets $nginx. Installing either's own package would start a service.
find_real_programs() {
    # The package of Redis's tools has the server too, under another name.
    ln -sf "$(command -v redis-check-rdb)" redis-server
    "$root/scripts/unpack.sh" "$build/unpacked" nginx
    # shellcheck disable=SC2034
    nginx=$build/unpacked/usr/sbin/nginx
}
