#!/usr/bin/env bats
# "ftrail why" in one step: the recipes on Debian's own programs, its fields, and what real programs do.
# A busy machine adds causes of its own, so these look for one among those listed.
# shellcheck disable=SC2016,SC2154

load helpers

# recipe TITLE FLAGS: the commands under the heading that starts so. The answer goes to answer.json.
recipe() {
    awk -v title="### $1" '/^#+ / { is_it = index($0, title) == 1 } /^```$/ { inside = 0 }
        inside { print } is_it && $0 == "```sh" { inside = 1 }' "$ROOT/docs/recipes.md" |
        sed "s/^ftrail why /ftrail why >answer.json --json ${2-} /"
}

# follow SCRIPT [COMMAND]...: with Debian's programs. What it leaves running is ended.
follow() {
    PATH=$PWD:$BUILD:/usr/bin:/bin run -0 "${@:2}" timeout 60 \
        bash -ec 'trap "kill -INT \$(jobs -p) 2>/dev/null && kill \$(jobs -p) || true" EXIT'$'\n'"$1" 3>&-
}

# has_cause CONDITION: for jq, where `through(NAME)` says that the path has that function.
has_cause() {
    jq -e "def through(name): any(.path[]; . == name); any(.causes[]; $1)" answer.json >/dev/null ||
        fail "no cause has $1: $(<answer.json)"
}

# follow_with_redis FLAGS REQUEST
follow_with_redis() {
    needs /usr/bin/redis-check-rdb
    needs_ptrace
    ln -s /usr/bin/redis-check-rdb redis-server
    follow "$(recipe KEYS "--lossless $1" | sed "s/keys 'key:\*7777'/$2/; s/-n 100000/-n 30000/; s/-i 0.2/-i 0.1/; s/-d 2/-d 1/")"
}

@test "why finds KEYS in a loaded Redis" {
    follow_with_redis '--slower 1ms' "keys 'key:*7777'"
    has_cause '.kind == "rare-path" and through("keysCommand")'
}

@test "why finds Redis's fork for BGSAVE" {
    follow_with_redis '--slower 200us' bgsave
    has_cause '.call == "fork" and through("bgsaveCommand")'
}

@test "why finds a row lock in PostgreSQL, and the process that held it" {
    [[ -x $(pg_config --bindir 2>/dev/null)/pgbench ]] || skip "PostgreSQL is not installed"
    local user=(env)
    open_directory=$(mktemp -d)
    cp "$BUILD/ftrail" "$BUILD/libftrail.so.0" "$open_directory"
    ((EUID)) || { user=(as_nobody) && chown nobody "$open_directory" "$FTRAIL_DIR"; }
    cd "$open_directory"
    follow "$(recipe "A row lock")" "${user[@]}"
    has_cause '.kind == "wait" and through("XactLockTableWait") and .culprit.thread == "postgres"'
}

@test "why finds fsync in SQLite's library" {
    needs /usr/bin/sqlite3
    [[ $(stat -f -c %T .) != tmpfs ]] || skip "needs a disk"
    follow "$(recipe fsync '--slower 100us')"
    has_cause '(.call | test("sync")) and through("sqlite3OsSync [libsqlite3]")'
}

@test "why finds a garbage collection in Python" {
    [[ $(ftrail list /usr/bin/python3 2>&1) == *function__entry* ]] || skip "needs a Python with probes"
    follow "$(recipe "A garbage" | sed s/20000/8000/)"
    has_cause '.kind == "rare-path" and through("collect [gc]")'
}

@test "why records the members behind a function's parameters, and spells them as the source does" {
    compile gcc why/orders.cpp orders -g
    run -0 --separate-stderr ftrail why --slower 20ms Shop::handle -- ./orders
    matches "$output" '10 of the slow calls had req->body.len >= 65536, and 0 of the other'
    matches "$stderr" $'^ftrail: [0-9]+ calls[^\n]*$'
    matches "$(ftrail report)" \
        'this->port=80 req->id=0 req->path="/pay" req->kind=Put req->body=\{len=0\} origin=\{id=5\}( \[| \*/)'
    equal "$(ftrail profile --json --by 'req->kind' | jq -c 'map(.calls) | sort')" '[134,266]'
    run -0 --separate-stderr ftrail why --slower 20ms Shop::handle -- env A=1 ./orders
    matches "$output" 'had req->body.len >= 65536'

    strip -g orders
    run -0 --separate-stderr ftrail why --slower 20ms Shop::handle -- ./orders
    matches "$output" 'slept in +Shop::handle'
    matches "$stderr" $'^ftrail: [0-9]+ calls[^\n]*$'
}

@test "a probe takes all the members of one struct" {
    compile gcc why/orders.cpp orders -g -O0
    ftrail record --probe 'f:one Shop::handle req->body.* origin.*' -f 'req_body_len == 65536' ./orders
    matches "$(texts)" '\) req->body=\{len=65536\} origin=\{id=5\}$'
    run -2 ftrail record --probe 'f Shop::handle count->*' ./orders
    matches "$output" 'This is no struct'
}

@test "why counts a recursive function's own calls, and lacks no records of nested ones" {
    compile gcc why/shapes.c shapes -O1
    ftrail why --json --slower 50us walk -- ./shapes recursion >answer.json
    lacks 'records are missing' jq -r '.notes[]' answer.json
    has_cause '.kind == "more-calls" and .path == ["walk"]'
}

@test "why says what ran while a coroutine was suspended" {
    compile gcc why/shapes.c shapes
    ftrail why --json --slower 10ms serve -- ./shapes coroutine >answer.json
    has_cause '.kind == "wait" and .culprit.path == ["run_other", "nap"]'
}

@test "why counts a preemption with the extra work that it came of" {
    needs_perf
    compile gcc why/shapes.c shapes
    local cpu
    cpu=$(taskset -pc $$ | grep -oP ': \K[0-9]+')
    taskset -c "$cpu" timeout 20 sh -c 'while :; do :; done' 3>&- &
    ftrail why --json --slower 20ms serve -- taskset -c "$cpu" ./shapes work >answer.json
    kill $!
    has_cause '.kind == "rare-path" and .function == "rebuild" and .preempted_share > 0'
}
