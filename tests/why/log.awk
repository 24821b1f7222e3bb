# Prints a function graph as the kernel would, so that every time in it is known. There are `calls` calls of handle.
# Each takes 10 us itself, give or take `spread`, and makes `tokens` calls of next_token, which take 1 us each.
# Each call whose number is a multiple of `every` makes `more` further ones, and spends `rare` us in rehash > move.
# With `vary`, that time grows from next to nothing.
function line(text, duration) {
    printf "%.6f |   0) %13s |  %s\n", 100 + now / 1e6, duration == "" ? "" : sprintf("%.3f us  ", duration), text
}

function leaf(indent, name, duration) {
    line(indent name "();", duration)
    now += duration
}

BEGIN {
    print "# tracer: function_graph"
    for (call = 1; call <= calls; call++) {
        is_slow = every && call % every == 0
        start = now
        line("handle() {")
        for (token = 0; token < tokens + is_slow * more; token++)
            leaf("  ", "next_token", 1)
        if (is_slow && rare) {
            turned = now
            line("  rehash() {")
            leaf("    ", "move", rare * (vary ? 0.002 * 500 ^ (call / calls) : 1))
            line("  }", now - turned)
        }
        now += 10 + (spread ? call * 7 % (2 * spread + 1) - spread : 0)
        line("}", now - start)
        now += 5
    }
}
