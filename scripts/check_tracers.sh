#!/usr/bin/env bash
# Checks that no code outside src/tracers asks which tracer is on, and that every setting is a row of its list.
set -euo pipefail
cd "$(dirname "$0")/.."

status=0

# forbid PATTERN ADVICE
forbid() {
    if grep -rnP --include='*.[ch]' --exclude-dir=tracers "$1" src; then
        echo "$2"
        status=1
    fi
}

names=$(sed -n 's/^ROW(\(.*\))$/\1/p' src/tracers/list.h | paste -sd'|')
number='(tracer\.number|traits\.number|info(\.|->)tracer)\b'
descriptor='\w*tracer\w*(\([^()]*\)|\[\w+\])?'
instead="Give the descriptor in src/tracers/tracer.h a property or a callback instead."

forbid "\b($names)_tracer\b|\btracers\[\d|tracers/list\.h\"" "That picks out one tracer's descriptor. $instead"
forbid "$number\s*([=!<>]=|[<>?]|&&|\|\|)|([=!<>]=|\s[<>])\s*[\w.>()-]*$number|!\w[\w.>-]*$number" \
    "That compares a tracer's number. $instead"
forbid "\b(switch|if) \([\w.>()-]*$number\)|tracer_by_number\(\s*[\dA-Z]" "That depends on a tracer's number. $instead"
forbid "\b(str\w*cmp|strstr|memcmp|span\w*|is_one_of)\([^;]*$descriptor->name" "That compares a tracer's name. $instead"

# A tracer's control files are in its descriptor.
if grep -rnP --include='*.[ch]' '[.>]hwlat\b|HWLAT_|hwlat_detector/' src/shm src/control; then
    echo "That knows of one tracer's settings. $instead"
    status=1
fi

# A member that is declared by hand would be left out of every copy and comparison.
if sed -n '/^struct settings {/,/^};/p' src/shm/settings.h | grep ';' |
    grep -vE '^ *\};$|^#define SETTING\(|^ *struct buffer_place buffer;'; then
    echo "That member of struct settings has no row. Declare it in src/shm/settings_list.h instead."
    status=1
fi

exit "$status"
