/* Opens, calls and closes each library named. An argument that starts with "!" is a shell command instead. */
#include "program.h"

#include <dlfcn.h>

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (argv[i][0] == '!') {
            CHECK(system(argv[i] + 1) == 0);
            continue;
        }
        void *library = dlopen(argv[i], RTLD_NOW);
        CHECK(library);
        void (*enter)(void) = (void (*)(void))dlsym(library, "enter");
        printf("%p\n", (void *)enter);
        enter();
        dlclose(library);
    }
    return 0;
}
