# shellcheck shell=bash disable=SC2154
# The events of memory and locks. The turns are those of events.sh.

system_round() {
    take floor floor
    take plain_malloc "${one_core[@]}" ./events-ftrail malloc "$EVENT_TURNS"
    take malloc recorded_turn malloc -e kmem
    take counted counted_turn malloc kmem
    take kmem_off ftrail_turn malloc record --flight -p nop
    take plain_lock "${one_core[@]}" ./events-ftrail lock "$EVENT_TURNS"
    take lock ftrail_turn lock record --flight -e lock
    take lockhold ftrail_turn lock record -p lockhold
}

section_system() {
    workloads loop-plain events-ftrail
    table "Memory and locks"
    rounds system_round
    result "Added to a \`malloc\` and its \`free\`, recorded" ns "malloc - plain_malloc"
    result "The same, against the floor" × "(malloc - plain_malloc) / floor" goal "<= 2" guard "<= 5"
    result "Added when \`stat\` counts them" ns "counted - plain_malloc"
    result "Added with \`kmem\` off" ns "kmem_off - plain_malloc"
    result "Added to a free mutex's lock and unlock by \`-e lock\`" ns "lock - plain_lock"
    result "The same, under \`lockhold\`" ns "lockhold - plain_lock"
}
