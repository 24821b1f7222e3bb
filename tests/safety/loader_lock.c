/* One thread waits inside dl_iterate_phdr for another's dlsym, which needs none of its locks. */
#include "program.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <unistd.h>

TRACED void *look_up(void *library)
{
    void *found = dlsym(library, "puts");
    WORK();
    return found;
}

UNTRACED static int visit(struct dl_phdr_info *module, size_t size, void *library)
{
    (void)module, (void)size;
    pthread_t thread;
    pthread_create(&thread, NULL, look_up, library);
    pthread_join(thread, NULL);
    return 1;
}

int main(void)
{
    alarm(20);
    dl_iterate_phdr(visit, dlopen("libc.so.6", RTLD_NOW));
    EXPECT_ONCE_AT(look_up, 0);
    return 0;
}
