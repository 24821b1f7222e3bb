# shellcheck shell=bash disable=SC2154,SC2016
# Real programs under a budget. A guest's speed drifts by far more than the budget within seconds. So the plain run and
# the budgeted one take turns on one CPU, where both meet the same drift.

BUDGET=2
DUKTAPE_REQUESTS=7500
SQLITE_REQUESTS=45000
SERVER_REQUESTS=80000

# timed_share FUNCTION REQUESTS: as a percentage. It is 0 if any of the function's calls was untimed.
timed_share() {
    "$ftrail" profile --csv 2>messages | awk -F, -v name="$1" -v requests="$2" '
        NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i }
        ($1 == name || index($1, name " [") == 1) && $column["durations_quality"] == "exact" { calls = $column["calls"] }
        END { print 100 * (calls < requests ? calls : requests) / requests }'
}

# batch_round FUNCTION REQUESTS COMMAND...: the CPU time is the whole process's, start-up included.
batch_round() {
    local timed=("${one_core[@]}" bash -c 'TIMEFORMAT="%3U %3S"; { time "${@:2}" >/dev/null 2>&3; } 3>&2 2>"$1"' -)
    "${timed[@]}" plain.time "${@:3}" &
    "${two_cores[@]}" "$ftrail" record --budget $BUDGET -l '*' -l ':mod:libsqlite3*' \
        "${timed[@]}" budgeted.time "${@:3}" 2>messages
    wait $!
    expect_recorded calls 100
    take "plain budgeted" awk '{ print $1 + $2 }' plain.time budgeted.time
    take timed timed_share "$1" "$2"
}

# Each server has two functions: NAME_start FILE_PREFIX PREFIX... becomes it, and NAME_load SOCKET is its client. One
# connection with one request at a time gives both runs exactly the same work.
redis_start() {
    exec "${@:2}" ./redis-server --port 0 --unixsocket "$1.socket" --pidfile "$1.pid" --logfile "$1.log" --save ''
}

redis_load() {
    "${other_core[@]}" redis-benchmark -s "$1" -q -c 1 -n $((SERVER_REQUESTS / 4)) -r 10000 \
        -t set,get,lpush,zadd >/dev/null
}

nginx_start() {
    cat >"$1.conf" <<END
daemon off; master_process off; pid $1.pid; events {}
http {
    $(printf '%s_temp_path temporary; ' client_body proxy fastcgi uwsgi scgi)
    access_log off; keepalive_requests $SERVER_REQUESTS;
    server { listen unix:$1.socket; root .; }
}
END
    exec "${@:2}" "$nginx" -p . -c "$1.conf" -e "$1.log"
}

nginx_load() {
    "${other_core[@]}" ./http_requests "$1" $SERVER_REQUESTS
}

# The CPU seconds of all of a server's threads so far.
server_seconds() {
    awk '{ sum += $1 } END { printf "%.6f", sum / 1e9 }' /proc/"$(<"$1.pid")"/task/*/schedstat
}

# server_round FUNCTION NAME: the CPU time is that of the load, without start-up. The load comes twice, and the
# budget finds its levels during the first.
server_round() {
    local run servers=() clients load pid
    local -A before
    rm -f {plain,budgeted}.{socket,pid,log}
    "$2_start" plain "${one_core[@]}" &
    servers+=($!)
    "$2_start" budgeted "${two_cores[@]}" "$ftrail" record --budget $BUDGET "${one_core[@]}" 2>messages &
    servers+=($!)
    until [[ -S plain.socket && -s plain.pid && -S budgeted.socket && -s budgeted.pid ]]; do
        kill -0 "${servers[0]}"
        kill -0 "${servers[1]}"
        sleep 0.01
    done
    for load in first_ ""; do
        clients=()
        for run in plain budgeted; do
            before[$run]=$(server_seconds $run)
            "$2_load" $run.socket &
            clients+=($!)
        done
        for pid in "${clients[@]}"; do wait "$pid"; done
        for run in plain budgeted; do take $load$run calc "$(server_seconds $run) - ${before[$run]}"; done
    done
    kill "$(<plain.pid)" "$(<budgeted.pid)"
    for pid in "${servers[@]}"; do wait "$pid"; done
    expect_recorded calls 100
    take timed timed_share "$1" $((2 * SERVER_REQUESTS))
}

# budget_rows NAME ROUND FUNCTION [ARGUMENT]...: a call of the function is one request.
budget_rows() {
    ROUNDS=$(((ROUNDS + 2) / 3)) rounds "${@:2}"
    result "$1: more CPU time" % "100 * (budgeted / plain - 1)" goal "<= 3" guard "<= 20"
    [[ $2 != server_round ]] || result "$1: the same, from a fresh start" % "100 * (first_budgeted / first_plain - 1)"
    result "$1: requests timed, as \`$3\`" % timed goal ">= 100"
}

# Each request updates about a hundred rows and their index.
write_statements() {
    local request first
    echo "CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT, cents INTEGER);"
    echo "CREATE INDEX prices ON orders (cents);"
    echo "INSERT INTO orders SELECT value, 'item-' || (value % 101), value * 31 % 997 FROM generate_series(1, 10000);"
    for ((request = 0; request < SQLITE_REQUESTS; request++)); do
        first=$((request * 7919 % 9900))
        echo "UPDATE orders SET cents = (cents + 7) % 997" \
            "WHERE id BETWEEN $first AND $((first + 100)) AND item > 'item-3';"
    done
}

section_budget() {
    workloads duk-plain http_requests
    find_real_programs
    write_statements >statements.sql
    echo page >page
    # The first start of each fills the cache of analyses.
    "$ftrail" record -l '*' -l ':mod:libsqlite3*' sh -c './duk-plain 0; sqlite3 --version' >/dev/null 2>messages
    table "Under \`--budget $BUDGET\`"
    budget_rows Duktape batch_round duk_bi_array_prototype_sort $DUKTAPE_REQUESTS ./duk-plain $DUKTAPE_REQUESTS
    budget_rows SQLite batch_round sqlite3_step $SQLITE_REQUESTS sqlite3 -bail :memory: '.read statements.sql'
    budget_rows Redis server_round processCommand redis
    if [[ -x $nginx ]]; then
        budget_rows nginx server_round ngx_http_process_request nginx
    else
        skipped nginx "it could not be fetched"
    fi
}
