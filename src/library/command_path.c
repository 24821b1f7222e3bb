/* The library's host is not the ftrail command, so the library has to look for that. */
#include "collect/command_path.h"

#include "base/memory.h"
#include "launch/launch.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* A shared library is installed together with the command, or lies beside it in a build directory. */
static char *find_near_library(void)
{
    static const char *const places[] = {".", COMMAND_FROM_LIBDIR};
    Dl_info own;
    Dl_info program;
    char library[PATH_MAX];
    if (!dladdr((void *)find_near_library, &own) ||
        (dladdr((void *)getauxval(AT_ENTRY), &program) && program.dli_fbase == own.dli_fbase) ||
        !realpath(own.dli_fname, library))
        return NULL;
    *strrchr(library, '/') = '\0';
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        char *path = string_format("%s/%s/ftrail", library, places[i]);
        if (access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

char *command_path(void)
{
    char *path = find_near_library();
    if (path)
        return path;
    /* A static library has no place of its own. A setuid host must not trust $PATH. */
    char found[PATH_MAX];
    char absolute[PATH_MAX];
    if (!getauxval(AT_SECURE) && launch_find_program("ftrail", found, &(struct error){0}) == 0 &&
        realpath(found, absolute))
        return string_copy(absolute);
    errno = ENOENT;
    return NULL;
}
