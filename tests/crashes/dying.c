/* One of four threads ends the process, in the way that the argument names. It first prints its id. */
#include "program.h"

#include <assert.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define BAD_POINTER ((char *)0x10)
#define PAGE ((size_t)4096)

void library_store(char *place);

static const char *way;
static pthread_barrier_t ready;
static volatile int zero;

static UNTRACED int is(const char *name)
{
    return strcmp(way, name) == 0;
}

TRACED void store(volatile char *place)
{
    WORK();
    __asm__ volatile("nop; nop; nop; nop; nop");
    *place = 1;
}

TRACED size_t measure(const char *text)
{
    return strlen(text) + 1;
}

TRACED int descend(int depth) // NOLINT(misc-no-recursion)
{
    volatile char room[256] = {0};
    return depth < 0 ? 0 : descend(depth + 1) + room[zero];
}

TRACED void free_twice(void)
{
    void *volatile block = malloc(32);
    free(block);
    free(block); // NOLINT(clang-analyzer-unix.Malloc)
    WORK();
}

static UNTRACED char *map_page(int protection, int flags, int fd)
{
    char *page = mmap(NULL, PAGE, protection, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    dprintf(1, "page %p\n", (void *)page);
    return page;
}

static UNTRACED void raise_again(int number)
{
    signal(number, SIG_DFL);
    raise(number);
    WORK();
}

static UNTRACED void open_page(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    mprotect(info->si_addr, PAGE, PROT_READ | PROT_WRITE);
}

static sigjmp_buf recovery;

static UNTRACED void recover(int number)
{
    siglongjmp(recovery, number);
}

/* The second time, its handler touches no new page. */
TRACED void live_through(int number)
{
    signal(number, recover);
    for (volatile int round = 0; round < 2; round++)
        if (!sigsetjmp(recovery, 1))
            number == SIGABRT ? abort() : store((char *)8);
    signal(number, SIG_DFL);
}

static volatile bool is_parked;

static UNTRACED void park(int number)
{
    is_parked = number;
    for (;;)
        pause();
}

static UNTRACED void *abort_and_park(void *unused)
{
    signal(SIGABRT, park);
    abort();
    return unused;
}

static UNTRACED void do_nothing(int number)
{
    (void)number;
}

static UNTRACED void touch_new_pages(size_t count)
{
    char *pages = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, count * PAGE, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < count; i++)
        pages[i * PAGE] = 1;
    munmap(pages, count * PAGE);
}

TRACED void fail(void)
{
    dprintf(1, "thread %d\n", gettid());
    /* By now, the main thread has lived through a signal. */
    if (strncmp(way, "after-", strlen("after-")) == 0) {
        bool is_abort = is("after-abort") || is("after-raise") || is("after-parking");
        usleep(is_abort ? 0 : 300000);
        way = is_abort ? "free" : way + strlen("after-");
    }
    if (is("handler"))
        signal(SIGSEGV, raise_again);
    if (is("abort-again")) {
        signal(SIGABRT, raise_again);
        abort();
    }
    if (is("raise-first")) {
        signal(SIGSEGV, do_nothing);
        raise(SIGSEGV);
        signal(SIGSEGV, SIG_DFL);
        store(BAD_POINTER);
    }
    if (is("survived")) {
        sigaction(SIGSEGV,
                  &(struct sigaction){.sa_sigaction = open_page, .sa_flags = SA_SIGINFO | SA_RESETHAND},
                  NULL);
        store(map_page(PROT_NONE, MAP_PRIVATE, -1));
    }
    for (int round = 0; is("hungry") && round < 100; round++)
        touch_new_pages(1000);
    if (is("store") || is("handler") || is("hungry") || is("crowd") || is("late"))
        store(BAD_POINTER);
    else if (is("libc"))
        measure(BAD_POINTER);
    else if (is("library"))
        library_store(BAD_POINTER);
    else if (is("read-only"))
        store(map_page(PROT_READ, MAP_PRIVATE, -1));
    else if (is("bus"))
        store(map_page(PROT_WRITE, MAP_SHARED, memfd_create("empty", 0)));
    else if (is("jump"))
        ((void (*)(void))(uintptr_t)(zero + 0x20))();
    else if (is("overflow"))
        descend(0);
    else if (is("non-canonical") || is("survived"))
        store((char *)0xdeadbeefdeadbeef);
    else if (is("divide"))
        zero = 100 / zero;
    else if (is("abort"))
        abort();
    else if (is("raise"))
        raise(SIGSEGV);
    else if (is("kill"))
        kill(getpid(), SIGKILL);
    else if (is("free"))
        free_twice();
    assert(!is("assert"));
    pause();
}

TRACED void *stand_by(void *unused)
{
    pthread_barrier_wait(&ready);
    for (;;)
        is("crowd") ? touch_new_pages(10) : (void)pause();
    return unused;
}

static UNTRACED void *fail_when_ready(void *unused)
{
    pthread_barrier_wait(&ready);
    while (is("late") && access("go", F_OK) < 0)
        usleep(1000);
    usleep(is("crowd") ? 2000 : 0);
    fail();
    return unused;
}

/* With a second argument, it is the main thread that fails. */
int main(int argc, char **argv)
{
    way = argv[1];
    pthread_barrier_init(&ready, NULL, 4);
    pthread_t thread;
    pthread_create(&thread, NULL, stand_by, NULL);
    pthread_create(&thread, NULL, argc > 2 ? stand_by : fail_when_ready, NULL);
    pthread_create(&thread, NULL, stand_by, NULL);
    dprintf(1, "process %d\n", getpid());
    if (is("after-raise")) {
        signal(SIGABRT, SIG_IGN);
        raise(SIGABRT);
        signal(SIGABRT, SIG_DFL);
    } else if (is("after-parking")) {
        pthread_create(&thread, NULL, abort_and_park, NULL);
        while (!is_parked)
            usleep(1000);
        signal(SIGABRT, SIG_DFL);
    } else if (strncmp(argv[1], "after-", strlen("after-")) == 0)
        live_through(is("after-abort") ? SIGABRT : SIGSEGV);
    (argc > 2 ? fail_when_ready : stand_by)(NULL);
    return 0;
}
