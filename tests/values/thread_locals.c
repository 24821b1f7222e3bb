// Thread-local variables of a program, and with -DLIBRARY of a library that it loads, unloads and loads
// again.
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stddef.h>

#ifdef LIBRARY

static __thread int given = LIBRARY;
__thread struct {
    long zero;
    const char *name;
} cleared;

void step(void)
{
    given++;
    cleared.zero += LIBRARY;
    cleared.name = "set";
}

#else

static __thread int depth = 5;
__thread char label[4] = {'m', 'a', 'i', 'n'};

__attribute__((noinline)) void descend(void)
{
    depth++;
    label[0] = 'r';
}

static void *work(void *step)
{
    for (int i = 0; i < 2; i++) {
        errno = 40 + i;
        descend();
        ((void (*)(void))step)();
    }
    return NULL;
}

int main(int count, char **paths)
{
    for (int i = 1; i < count; i++) {
        void *library = dlopen(paths[i], RTLD_NOW);
        pthread_t thread;
        work(dlsym(library, "step"));
        pthread_create(&thread, NULL, work, dlsym(library, "step"));
        pthread_join(thread, NULL);
        dlclose(library);
    }
}

#endif
