/* This is for the command itself. libftrail-control links library/command_path.c in its place. */
#include "collect/command_path.h"

#include "base/memory.h"

char *command_path(void)
{
    return string_copy("/proc/self/exe");
}
