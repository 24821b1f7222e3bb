# Reads valgrind's --xtree-memory-file, and prints "FUNCTION BLOCKS BYTES LEAKED_BYTES" for the allocations that each
# function by_* makes itself.

function name_of(text, id) {
    id = text
    sub(/\).*/, "", id)
    if (sub(/^\([0-9]+\) /, "", text))
        names[id] = text
    return names[id]
}

/^fn=/ { caller = name_of(substr($0, 4)) }
/^cfn=/ { callee = name_of(substr($0, 5)) }
# A cost follows. valgrind hides the frames of all allocators but this one.
/^calls=/ && callee != "posix_memalign" { getline; next }
/^[0-9]/ && caller ~ /^by_/ {
    leaked[caller] += $2
    bytes[caller] += $4
    blocks[caller] += $5
}
END { for (name in blocks) if (blocks[name]) print name, blocks[name], bytes[name], leaked[name] }
