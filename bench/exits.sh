# shellcheck shell=bash disable=SC2154
# How many functions of real programs have their exits patched in place, and so need no stub.

exits_in_place() {
    "$ftrail" list --functions "$1" 2>&1 >/dev/null | sed -En 's/^ftrail: ([0-9]+) of these ([0-9]+) functions .* in place.*/\1 \2/p'
}

# exits_row NAME FILE
exits_row() {
    local counts
    [[ -e $2 ]] || { skipped "$1" "it is missing" && return; }
    counts=$(exits_in_place "$2")
    [[ -n $counts ]] || { skipped "$1" "\`ftrail list\` gives no count" && return; }
    ROUNDS=1 rounds take "in_place all" echo "$counts"
    result "$1, of ${counts#* }" % "100 * in_place / all" goal ">= 90" guard ">= 60"
}

section_exits() {
    workloads duk-plain
    find_real_programs
    table "Functions with exits in place"
    exits_row Duktape ./duk-plain
    exits_row SQLite "$(ldd "$(command -v sqlite3)" | awk '/libsqlite3/ { print $3 }')"
    exits_row Redis ./redis-server
    exits_row nginx "$nginx"
    exits_row CPython /usr/bin/python3
}
