#include "base/proc/maps.h"

/* A line is "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE", then spaces and the name. */
bool proc_next_mapping(struct proc_file *maps, size_t size, char *line, struct proc_mapping *mapping)
{
    if (!proc_next_text(maps, '\n', size, line))
        return false;
    const char *at = line;
    mapping->start = proc_take_number(&at, 16);
    mapping->end = proc_take_number(&at, 16);
    mapping->is_executable = false;
    while (*at && *at++ != ' ')
        mapping->is_executable |= *at == 'x';
    mapping->offset = proc_take_number(&at, 16);
    mapping->device = proc_take_number(&at, 16) << 32;
    mapping->device |= proc_take_number(&at, 16);
    mapping->inode = proc_take_number(&at, 10);
    while (*at == ' ')
        at++;
    mapping->name = at;
    return true;
}
