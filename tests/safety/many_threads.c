/* More threads at once than the runtime has mapped states for, and then more in turn. Its free() is traced.
 */
#include "program.h"

#include <pthread.h>

#define AT_ONCE 1100
#define IN_TURN 2500

void __libc_free(void *block);

static pthread_barrier_t all_started;

LEAF(leaf)

/* libc calls it after a thread's last destructor. */
TRACED void free(void *block)
{
    __libc_free(block);
}

UNTRACED void *run(void *waits)
{
    leaf();
    if (waits)
        pthread_barrier_wait(&all_started);
    return NULL;
}

UNTRACED size_t mapped_pages(void)
{
    size_t pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(fscanf(file, "%zu", &pages) == 1);
    fclose(file);
    return pages;
}

UNTRACED int main(void)
{
    static pthread_t threads[AT_ONCE];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 65536);
    pthread_barrier_init(&all_started, NULL, AT_ONCE);
    for (int i = 0; i < AT_ONCE; i++)
        SKIP_UNLESS(pthread_create(&threads[i], &attributes, run, threads) == 0);
    for (int i = 0; i < AT_ONCE; i++)
        pthread_join(threads[i], NULL);
    size_t pages = mapped_pages();
    for (int i = 0; i < IN_TURN; i++) {
        CHECK(pthread_create(threads, &attributes, run, NULL) == 0);
        pthread_join(*threads, NULL);
    }
    CHECK(mapped_pages() < pages + 256);
    EXPECT_CALLS(leaf, AT_ONCE + IN_TURN);
    return 0;
}
