/* Says where an instruction of a process that has died lies, from the module's file. */
#pragma once

#include "collect/perf/code_maps.h"

/*
 * Such as "parse+0x1c" or "strlen+0x18 [libc]". The caller frees it. `run_as` is the name under which a
 * program was run, or NULL for its file's.
 */
char *code_place_in_file(const struct code_file *file, const char *run_as, uint64_t offset);
/* The same for a return address, as linked. */
char *code_place_of_call(const char *path, const char *run_as, uint64_t return_address);

/* Whether the offset is in the function of glibc that keeps a message, such as of a double free, and then
 * aborts. */
bool code_place_prepares_abort(const struct code_file *file, uint64_t offset);
