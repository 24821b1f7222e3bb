#!/usr/bin/env bash
# Prints the CPUs that this process may use, one a line.
set -euo pipefail
IFS=, read -ra ranges < <(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
for range in "${ranges[@]}"; do
    seq "${range%-*}" "${range#*-}"
done
