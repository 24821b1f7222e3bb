/* A process's mappings, from /proc/PID/maps. That file is empty once the thread PID has ended. */
#pragma once

#include "base/proc/file.h"

/* The most that a line has before its name. A buffer for a line needs this, and room for the name. */
#define PROC_MAPS_PREFIX_BYTES 104

struct proc_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t device; /* major << 32 | minor. On some file systems, stat() gives another */
    uint64_t inode;
    bool is_executable;
    const char *name; /* a path, or such as "[stack]", or empty */
};

/* Whether there was another mapping. Its name lies in `line`, and is cut if that is too short. */
bool proc_next_mapping(struct proc_file *maps, size_t size, char *line, struct proc_mapping *mapping);
