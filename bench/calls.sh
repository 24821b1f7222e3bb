# shellcheck shell=bash disable=SC2154
# The cost of a call in an ordinary build, beside the peers.

PEER_CALLS=20000000

# prototype WORKLOAD HOOKS: its compiler makes much the same calls, and a tail call has no record of an exit.
prototype() {
    "$1" prototype $PEER_CALLS "${one_core[@]}" env HOOKS="$2" LD_PRELOAD=./prototype.so
    expect_recorded records $((PEER_CALLS * 3 / 2)) $((PEER_CALLS * 5 / 2))
}

# The user supplies these two programs, as docs/benchmarks.md describes.
adopt_funtrace() {
    local program symbols
    for program in "$FUNTRACE"/{loop,duk}-funtrace; do
        symbols=$(nm "$program" 2>&1) || true
        [[ $symbols == *' T __return__'* ]] || note_trouble "$program is missing, or is not linked with funtrace"
        [[ $symbols != *ftrace_handler* ]] ||
            note_trouble "$program would use the kernel's tracing; it needs -DFUNTRACE_FTRACE_EVENTS_IN_BUF=0"
        stop_on_trouble
        grep -q 'call.*<__return__>' <(objdump -d "$program") || note_trouble "$program has no instrumented function"
        ln -sf "$program" .
    done
}

calls_round() {
    take floor floor
    take plain "$1" plain $PEER_CALLS "${one_core[@]}"
    [[ -z $PROTOTYPE ]] || take timed_prototype prototype "$1" timed
    take timed flight "$1" plain $PEER_CALLS
    [[ -z $FUNTRACE ]] || take funtrace "$1" funtrace $PEER_CALLS "${one_core[@]}"
    take light flight "$1" plain $PEER_CALLS --light
    [[ -z $PROTOTYPE ]] || take untimed_prototype prototype "$1" untimed
}

# beside PEER_VARIABLE NAME UNIT EXPRESSION [KIND LIMIT]...
beside() {
    if [[ -n ${!1} ]]; then result "${@:2}"; else skipped "$2" "no $1"; fi
}

calls_table() {
    table "A call: $2"
    rounds calls_round "$1"
    result "Untraced" ns plain
    result "The floor" ns floor
    result "Added by a timed call" ns "timed - plain"
    result "Added by a call under \`--light\`" ns "light - plain"
    beside PROTOTYPE "Added by the timed prototype" ns "timed_prototype - plain"
    beside PROTOTYPE "Added by the untimed prototype" ns "untimed_prototype - plain"
    beside FUNTRACE "Added by funtrace" ns "funtrace - plain"
    result "A timed call, against the floor" × "(timed - plain) / floor" guard "<= 4"
    beside PROTOTYPE "A timed call, against the timed prototype" × "(timed - plain) / (timed_prototype - plain)" \
        goal "<= 1.15"
    beside FUNTRACE "A timed call, against funtrace" × "(timed - plain) / (funtrace - plain)" goal "< 1" guard "<= 2"
    result "\`--light\`, against a timed call" × "(light - plain) / (timed - plain)" guard "< 1"
    beside PROTOTYPE "\`--light\`, against the untimed prototype" × "(light - plain) / (untimed_prototype - plain)" \
        goal "<= 1.6"
    beside FUNTRACE "\`--light\`, against funtrace" × "(light - plain) / (funtrace - plain)" goal "<= 0.333"
}

section_calls() {
    prepare_workloads
    [[ -z $PROTOTYPE ]] || workloads prototype.so loop-prototype duk-prototype
    [[ -z $FUNTRACE ]] || adopt_funtrace
    calls_table leaf "the leaf loop"
    calls_table duktape Duktape
}
