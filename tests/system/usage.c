/* Each function uses one resource. The argument is how many pages touches() faults in. */
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

__attribute__((noinline)) void touches(long pages)
{
    long size = sysconf(_SC_PAGESIZE);
    volatile char *memory =
        mmap(NULL, pages * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, pages * size, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++)
        memory[page * size] = 1;
}

__attribute__((noinline)) void sleeps(void)
{
    for (int i = 0; i < 3; i++)
        usleep(10000);
}

__attribute__((noinline)) long cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

__attribute__((noinline)) void computes(void)
{
    for (long start = cpu_ns(); cpu_ns() - start < 10000000;)
        continue;
}

int main(int argc, char **argv)
{
    touches(argc > 1 ? atol(argv[1]) : 100);
    sleeps();
    computes();
    return 0;
}
