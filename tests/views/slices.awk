# Reads `protoc --decode_raw` of a Perfetto trace, and prints "NAME SLICES NANOSECONDS" for the threads' own tracks.

/^1 \{/ { split("", packet); next }
/^  [0-9]+ \{/ { message = $1; next }
/^  [0-9]+: / { packet[$1 + 0] = $2; next }
message == 11 && /^    [0-9]+: / { packet["event", $1 + 0] = $2 }
message == 12 && /^      1: / { id = $2 }
message == 12 && /^      2: "/ { sub(/^ *2: "/, ""); sub(/"$/, ""); names[packet[10], id] = $0 }

/^}/ && (8 in packet) {
    sequence = packet[10]
    time = 58 in packet ? packet[8] : clocks[sequence] += packet[8]
    if (("event", 11) in packet || packet["event", 9] > 2)
        next
    if (packet["event", 9] == 1) {
        open[sequence, ++depths[sequence]] = names[sequence, packet["event", 10]]
        starts[sequence, depths[sequence]] = time
    } else {
        name = open[sequence, depths[sequence]]
        slices[name]++
        totals[name] += time - starts[sequence, depths[sequence]--]
    }
}

END { for (name in slices) printf "%s %d %.0f\n", name, slices[name], totals[name] }
