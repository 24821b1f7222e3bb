#!/usr/bin/env bash
# Prints the C file that defines what src/event/hist/system_call_names.h declares.
# Usage: system_call_names.sh COMPILER [ARGUMENT]...
set -euo pipefail

printf '#include "event/hist/system_call_names.h"\n\n#include <sys/syscall.h>\n\n'
echo 'const char *const system_call_names[] = {'
echo '#include <sys/syscall.h>' | "$@" -E -dM -x c - | sed -n 's/^#define SYS_\([a-z0-9_]*\) .*/    [SYS_\1] = "sys_\1",/p' | LC_ALL=C sort
echo '};'
echo 'const size_t system_call_name_count = sizeof system_call_names / sizeof *system_call_names;'
