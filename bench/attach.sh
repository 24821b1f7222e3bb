# shellcheck shell=bash disable=SC2154
# Attaching to a busy server, and detaching.

attach_and_detach() {
    "$ftrail" attach -p function_graph "$1"
    "$ftrail" detach "$1"
}

look_twice() {
    "$ftrail" ls
    "$ftrail" ls
}

# served CYCLE: prints the failed clients, the requests, and the slowest one's milliseconds, over 100 cycles.
served() {
    rm -f socket
    ./server socket &
    local server=$! clients=() client cycle failed=0
    until [[ -S socket ]]; do sleep 0.01; done
    for client in 1 2 3 4; do
        ./requests socket >"client-$client.out" &
        clients+=($!)
    done
    for ((cycle = 0; cycle < 100; cycle++)); do
        "$1" "$server" >/dev/null 2>>messages
    done
    for client in "${clients[@]}"; do
        kill "$client" && wait "$client" || failed=$((failed + 1))
    done
    kill "$server"
    awk -v failed="$failed" '{ sum += $1; most = $2 > most ? $2 : most } END { print failed, sum, most }' client-?.out
}

attach_round() {
    take "failed requests slowest" served attach_and_detach
    "$ftrail" profile -t default --csv >profile.csv 2>messages
    grep -q '^handle_request,' profile.csv || note_trouble "attaching recorded no request"
    "$ftrail" rm default
    take "idle_failed idle_requests idle_slowest" served look_twice
}

section_attach() {
    workloads server requests
    table "100 attaches and detaches"
    ROUNDS=$(((ROUNDS + 2) / 3)) rounds attach_round
    result "Requests served meanwhile" "" requests
    result "Clients that had a request fail" "" failed always "<= 0"
    result "The slowest request" ms slowest goal "<= 20"
    result "The same, with no attaching" ms idle_slowest
}
