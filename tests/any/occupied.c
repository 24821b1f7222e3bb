/* occupied HOW: stays busy in that way until the file "stop" exists. Any disturbance makes it abort. */
#include "program.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <immintrin.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

LEAF(step)

static long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

TRACED void sleeps(void)
{
    long start = now_ms();
    CHECK(usleep(30000) == 0 && now_ms() - start >= 29);
}

TRACED void polls(void)
{
    int fd = epoll_create1(0);
    long start = now_ms();
    CHECK(epoll_wait(fd, &(struct epoll_event){0}, 1, 30) == 0 && now_ms() - start >= 29);
    close(fd);
}

TRACED void reads(void)
{
    char byte;
    CHECK(read(STDIN_FILENO, &byte, 1) == 1 && write(STDOUT_FILENO, &byte, 1) == 1);
}

TRACED void allocates(void)
{
    char *blocks[64];
    for (int i = 0; i < 64; i++)
        memset(blocks[i] = malloc(2000 + i * 100), i, 2000);
    for (int i = 0; i < 64; i++) {
        CHECK(blocks[i][1999] == i);
        free(blocks[i]);
    }
}

TRACED void loads(void)
{
    void *library = dlopen("libm.so.6", RTLD_NOW);
    CHECK(library && dlsym(library, "cos") && dlclose(library) == 0);
    for (int i = 0; i < 20000; i++)
        step();
}

TRACED void computes(void)
{
    __m128d sum = _mm_setzero_pd();
    errno = EDOM;
    for (int i = 0; i < 1000000; i++) {
        sum += _mm_set_pd(1, 2);
        __asm__ volatile("" : "+x"(sum) : : "memory");
    }
    CHECK(sum[0] == 2e6 && sum[1] == 1e6 && errno == EDOM);
}

TRACED void forks(void)
{
    int status;
    pid_t child = fork();
    if (!child) {
        step();
        _exit(7);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 7 << 8);
    computes();
}

static void linger(int number)
{
    usleep(number * 50); // NOLINT(bugprone-signal-handler): it is a system call
}

/* Its time is spent between its first instructions, where handlers interrupt it. */
__asm__(".type dawdle, @function; .p2align 4; dawdle: .cfi_startproc; pause; pause; pause; ret; "
        ".cfi_endproc; .size dawdle, . - dawdle");
void dawdle(void);

/* A jump at its start would span two pages. */
__asm__(".p2align 12; .skip 4094, 0xcc; .type straddles, @function; straddles: .cfi_startproc; mov $1, %eax; "
        "ret; "
        ".cfi_endproc; .size straddles, . - straddles; .p2align 4");

TRACED void signals(void)
{
    signal(SIGALRM, linger);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 300}, NULL);
    for (int i = 0; i < 10000; i++)
        dawdle();
}

static void *repeat(void *work)
{
    while (access("stop", F_OK) != 0) {
        ((void (*)(void))work)();
        step();
    }
    return NULL;
}

static void *pass(void *unused)
{
    step();
    return unused;
}

TRACED void spawns(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, pass, NULL) == 0 && pthread_join(thread, NULL) == 0);
    computes();
}

static void *idle(void *tid)
{
    *(volatile pid_t *)tid = gettid();
    pause();
    return NULL;
}

/* As soon as the first of many threads is seized. If this one had no CPU then, it misses the moment. */
TRACED void execs(void)
{
    static volatile pid_t first, other;
    for (int i = 0; i < 600; i++)
        CHECK(pthread_create(&(pthread_t){0}, NULL, idle, (void *)(i ? &other : &first)) == 0);
    while (!first)
        usleep(1000);
    char text[512] = "";
    snprintf(text, sizeof text, "/proc/self/task/%d/status", first);
    int fd = open(text, O_RDONLY);
    close(creat("set", 0666));
    while (pread(fd, text, sizeof text - 1, 0) > 0 && strstr(text, "TracerPid:\t0"))
        if (access("stop", F_OK) == 0)
            return;
    execlp("sh", "sh", "-c", "until test -e stop; do sleep 0.05; done", NULL);
}

/* Its time is spent in system calls that never wait. */
TRACED void copies(void)
{
    static char bytes[1 << 20];
    int fd = open("copy", O_RDWR | O_CREAT, 0666);
    CHECK(write(fd, bytes, sizeof bytes) == sizeof bytes);
    for (int i = 0; i < 1000; i++)
        CHECK(pread(fd, bytes, sizeof bytes, 0) == sizeof bytes);
    close(fd);
}

/* Nobody accepts, so the second one waits until its timeout. */
TRACED void connects(void)
{
    struct sockaddr_un address = {AF_UNIX, "listener"};
    int fds[3];
    for (int i = 0; i < 3; i++)
        fds[i] = socket(AF_UNIX, SOCK_STREAM, 0);
    unlink(address.sun_path);
    CHECK(bind(fds[0], (void *)&address, sizeof address) == 0 && listen(fds[0], 0) == 0);
    CHECK(connect(fds[1], (void *)&address, sizeof address) == 0);
    setsockopt(fds[2], SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_usec = 30000}, sizeof(struct timeval));
    CHECK(connect(fds[2], (void *)&address, sizeof address) < 0 && errno == EAGAIN);
    for (int i = 0; i < 3; i++)
        close(fds[i]);
}

/* Sleeps on a stack that has room for one signal frame, of a thread without AMX. */
TRACED void squeezes(void)
{
    enum {
        GUARD_BYTES = 16384,
        ROOM_BYTES = 4096
    };
    static char stack[GUARD_BYTES + ROOM_BYTES];
    ucontext_t back, small;
    sleeps();
    getcontext(&small);
    small.uc_stack = (stack_t){.ss_sp = stack + GUARD_BYTES, .ss_size = ROOM_BYTES};
    small.uc_link = &back;
    makecontext(&small, (void (*)(void))usleep, 1, 300000);
    swapcontext(&back, &small);
    for (int i = 0; i < GUARD_BYTES; i++)
        CHECK(!stack[i]);
}

/* Takes every descriptor, once the file "hoard" exists. */
TRACED void hoards(void)
{
    if (access("hoard", F_OK) == 0) {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32});
        while (dup(STDERR_FILENO) >= 0)
            continue;
        unlink("hoard");
    }
    sleeps();
}

/* It counts on getting the lowest free descriptor. */
TRACED void reopens(void)
{
    for (int i = 0; i < 1000; i++) {
        close(STDIN_FILENO);
        CHECK(open("/dev/null", O_RDONLY) == STDIN_FILENO);
    }
}

/* Each word is a thread. */
int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*work)(void);
    } ways[] = {{"sleeps", sleeps},     {"polls", polls},       {"reads", reads},    {"allocates", allocates},
                {"loads", loads},       {"computes", computes}, {"forks", forks},    {"signals", signals},
                {"spawns", spawns},     {"execs", execs},       {"copies", copies},  {"connects", connects},
                {"squeezes", squeezes}, {"hoards", hoards},     {"reopens", reopens}};
    pthread_t threads[16];
    for (int i = argc - 1; i > 0; i--) {
        size_t way = 0;
        while (strcmp(ways[way].name, argv[i]) != 0)
            way++;
        if (i > 1) {
            pthread_create(&threads[i], NULL, repeat, (void *)ways[way].work);
        } else {
            close(creat("ready", 0666));
            repeat((void *)ways[way].work);
        }
    }
    for (int i = 2; i < argc; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
