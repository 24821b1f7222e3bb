/*
 * One source for three modules. The program opens libplugin.so, which finds libprivate.so through its own
 * RUNPATH, and the next `shadowed` after its own. At -O2 both calls to the loader are tail calls.
 */
#include "program.h"

#include <dlfcn.h>

#if defined(PRIVATE)

TRACED const char *shadowed(void)
{
    return "private";
}

#elif defined(PLUGIN)

TRACED void *open_private(void)
{
    return dlopen("libprivate.so", RTLD_NOW);
}

TRACED void *find_next(const char *name)
{
    return dlsym(RTLD_NEXT, name);
}

TRACED const char *shadowed(void)
{
    void *private = open_private();
    CHECK(private);
    const char *(*own)(void) = (const char *(*)(void))dlsym(private, "shadowed");
    puts(own());
    puts(find_next("shadowed") ? "found another" : "found no other");
    puts(find_next("puts") ? "found puts" : "found no puts");
    return "plugin";
}

#else

LEAF(at_the_end)

int main(void)
{
    void *plugin = dlopen("./libplugin.so", RTLD_NOW | (getenv("DEEPBIND") ? RTLD_DEEPBIND : RTLD_GLOBAL));
    CHECK(plugin);
    puts(((const char *(*)(void))dlsym(plugin, "shadowed"))());
    at_the_end();
    EXPECT_LIBRARY_CALLS(find_next, libplugin, 2);
    EXPECT_LIBRARY_CALLS(shadowed, libprivate, 1);
    EXPECT_ONCE_AT(at_the_end, 1);
    return 0;
}

#endif
