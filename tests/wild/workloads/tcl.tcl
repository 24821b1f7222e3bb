# Errors through C commands, coroutines, a child interpreter with a limit, the event loop and a child process.
proc squares {} {
    for {set i 0} {1} {incr i} { yield [expr {$i * $i}] }
}
proc refuse {a b} { error "no order" }
proc endless {} { endless }

while {[gets stdin line] >= 0} {
    coroutine next_square squares
    set sum 0
    for {set i 0} {$i < 1000} {incr i} {
        incr sum [expr {[next_square] + [catch {lsort -command refuse {2 1}}] + [regexp {(\d)\1} $i]}]
    }
    set child [interp create -safe]
    interp limit $child commands -value 2000
    catch {$child eval {while 1 {eval [list llength [incr n]]; string repeat x 2; info cmdcount; lsort {b a}}}} limited
    interp delete $child
    after 1 {set fired [expr {7 ** 90}]}
    vwait fired
    catch {exec sh -c "exit 7"} -> options
    puts "$sum $limited $fired [catch endless] [lindex [dict get $options -errorcode] 2]\ndone"
    flush stdout
}
exit 3
