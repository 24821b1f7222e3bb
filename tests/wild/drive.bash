# shellcheck shell=bash disable=SC2154,SC2317
# Takes one program through one mode: plain, recorded or attached.
#
# A program's work comes in seven steps, and it waits for the harness between them. The attached mode goes:
#
#   step   attach, during a step   step   detach, during a step   step   attach, during a step   step   end
#
# So the program is warm before ftrail comes, busy while its code is changed, and attached to when it ends. A step that
# can be repeated is repeated until ftrail is done. Such a step prints the same each time, and repeats are left out of
# the transcript. There are three kinds of program, each started as `KIND STATUS COMMAND...`.

STEPS=7
UNPRIVILEGED=()
((EUID)) || UNPRIVILEGED=(setpriv --reuid=nobody --regid=nogroup --clear-groups)

# rounds: for each line on its standard input, or each copy of the file ./request, it works and then prints "done".
rounds() {
    stdout=output stderr=output repeats=1
    [[ -e request ]] || echo go >request
    step() {
        cat request >&"$input"
        await "end of round $steps" has_ended_round
    }
    has_ended_round() {
        (($(grep -acx 'done' output) >= steps))
    }
    compare "$@"
}

# filter: it reads the file ./input from its standard input, a part at each step.
filter() {
    stdout=output stderr=errors repeats=0
    step() {
        split -n "$steps/$STEPS" input >&"$input" &
        await "reading of part $steps" has_read $!
    }
    has_read() {
        ! is_alive "$1" && ! read -rt 0 -u "$input"
    }
    compare "$@"
}

# server: once the function `is_ready` succeeds, `client` is each step, and `stop` ends it. It runs unprivileged.
server() {
    stdout=log stderr=log repeats=1
    as_user=("${UNPRIVILEGED[@]}")
    step() {
        ((steps > 1)) || await "readiness" is_ready || return
        { client && echo 'done'; } >>output 2>&1 || trouble "the client failed in step $steps"
    }
    compare "$@"
}

# A program may define these anew. `after` prints more of its results when it has ended.
stop() { :; }
after() { :; }
processes() { echo "$pid"; }

as_user=()

# unprivileged COMMAND...: prepares a server's files as the user that it runs as.
unprivileged() {
    ((EUID)) || chown nobody .
    "${UNPRIVILEGED[@]}" "$@"
}

is_alive() {
    kill -0 "$1" 2>/dev/null
}

trouble() {
    echo "$*" >>"../$mode.trouble"
    return 1
}

# limited COMMAND...: runs it as the program's user, in a bare environment, until the deadline at most.
limited() {
    timeout -sKILL $((deadline > SECONDS ? deadline - SECONDS : 1)) "${isolated[@]}" "$@"
}

# await WHAT CONDITION...: fails if the program ends first, or at the deadline.
await() {
    until "${@:2}" >/dev/null 2>&1; do
        is_alive "$pid" || "${@:2}" >/dev/null 2>&1 || trouble "it died before the $1" || return
        ((SECONDS < deadline)) || trouble "$TIMEOUT seconds passed before the $1" || return
        sleep 0.02
    done
}

next_step() {
    steps=$((steps + 1))
    step
}

attach() {
    local process
    for process in $(processes); do
        limited ftrail attach -p function_graph -l "$FILTER" ${EVENTS:+-e "$EVENTS"} -b 32768 "$process" 2>said
        case $? in
        0) cat said >>../attached.messages ;;
        1) tail -n1 said >>../attached.refusals ;;
        *) trouble "ftrail attach crashed or hung: $(<said)" ;;
        esac
    done
}

detach() {
    local process
    [[ ! -e ../attached.refusals ]] || return 0
    for process in $(processes); do
        limited ftrail detach "$process" 2>said || trouble "ftrail detach failed: $(<said)"
    done
}

# step_during ACTION: in the attached mode, keeps the program busy for as long as ACTION takes.
step_during() {
    [[ $mode == attached ]] || { next_step; return; }
    "$1" {input}>&- &
    local action=$! status=0
    next_step || status=1
    while ((repeats && !status)) && is_alive $action; do
        next_step || status=1
    done
    wait $action
    return $status
}

work() {
    next_step && step_during attach && next_step && step_during detach && next_step && step_during attach && next_step
}

has_ended() {
    ! is_alive "$pid"
}

without_repeats() {
    awk '{ round = round $0 "\n" } $0 == "done" { if (round != last) printf "%s", round; last = round; round = "" }
         END { printf "%s", round }'
}

# drive MODE COMMAND...: runs in a copy of ./prepared, and leaves MODE.transcript, MODE.trouble (what the harness
# saw go wrong) and MODE.messages (what ftrail said).
drive() {
    mode=$1 steps=0 deadline=$((SECONDS + TIMEOUT)) trail=$trails/$BASHPID
    local command=("${@:2}") status
    [[ $mode != recorded ]] || command=(ftrail record -p function_graph -o /dev/null -l "$FILTER" ${EVENTS:+-e "$EVENTS"} -- "${command[@]}")
    touch "$mode".{trouble,messages}
    rm -rf run && cp -r prepared run && cd run && mkdir "$trail" && mkfifo stdin && touch output errors log || return
    ((${#as_user[@]} == 0)) || chown -R nobody . "$trail"
    isolated=(env -i --default-signal PATH="$PATH" HOME="$PWD" LC_ALL="$LC_ALL" FTRAIL_DIR="$trail"
        FTRAIL_CACHE="$trail/.cache" "${as_user[@]}")

    setsid "${isolated[@]}" "${command[@]}" <stdin >>"$stdout" 2>>"$stderr" &
    pid=$!
    trap 'kill -KILL -- -$pid $(jobs -p) 2>/dev/null; rm -rf "$trail"' EXIT
    # The first open waits for the program's. The second can read too, to see whether the program has taken its input.
    exec {opening}>stdin
    exec {input}<>stdin {opening}>&-
    work && stop >>output 2>&1
    exec {input}>&-
    [[ -s ../$mode.trouble ]] || await end has_ended
    ! is_alive $pid || kill -KILL -- -$pid
    wait $pid
    status=$?

    grep -ah '^ftrail: ' "$stderr" >>"../$mode.messages"
    [[ $mode != attached ]] || "${isolated[@]}" ftrail extract -o /dev/null 2>>../attached.messages
    {
        if ((repeats)); then grep -av '^ftrail: ' output | without_repeats; else cat output; fi
        grep -av '^ftrail: ' errors
        after 2>&1
        printf '\nstatus %d\n' $status
    } >"../$mode.transcript"
    cp log "../$mode.log"
}
