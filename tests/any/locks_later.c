/*
 * locks_later WHEN: calls mlockall() either "before" or "after" it waits for the file "go". With -DBY_NUMBER
 * it does not import that function, and locks only its future memory, before it waits.
 */
#include "program.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    CHECK(count == 2 && *arguments[1]);
#ifdef BY_NUMBER
    SKIP_UNLESS(syscall(SYS_mlockall, MCL_FUTURE) == 0);
#else
    if (strcmp(arguments[1], "before") == 0)
        SKIP_UNLESS(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
#endif
    close(creat("ready", 0666));
    while (access("go", F_OK) != 0)
        usleep(10000);
#ifndef BY_NUMBER
    if (strcmp(arguments[1], "after") == 0)
        SKIP_UNLESS(mlockall(MCL_CURRENT) == 0);
#endif
    close(creat("locked", 0666));
    while (access("stop", F_OK) != 0)
        usleep(10000);
    return 0;
}
