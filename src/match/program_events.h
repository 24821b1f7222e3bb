/* The events that a program's files hold, found without running it. */
#pragma once

#include "base/error.h"
#include "elf/elf_file.h"
#include "read/symbols.h"
#include "shm/settings.h"

void program_events_add(struct symbols *symbols, const struct elf_file *file);
/* Adds the events of the program and of the libraries that it links. `name` is looked up as a shell would. */
void program_events_add_all(struct symbols *symbols, const char *name);

/*
 * Whether the program imports tracing_snapshot(). Calls from its libraries, or to a static runtime, are
 * missed.
 */
bool program_takes_snapshots(const char *program);

/*
 * Checks each filter against the events of the program and of the libraries that it links. A filter for none
 * of those events passes, because a plugin or a child process may have its events.
 */
int program_events_check_filters(const char *program, const struct settings *settings, enum listener listener,
                                 struct error *error);
