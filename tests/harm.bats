#!/usr/bin/env bats
# Programs that read their own stacks or memory, or have little of either to spare.

load helpers

@test "a personality routine sees its frame's true address, code and tables" {
    harmless_everywhere safety/frame_addresses.c
    equal "$(ftrail report -O funcgraph-tail | grep -c ' us .*} /\* middle')" 10
}
