/* What the wrappers of waits must leave as it is. It prints the outcome of each. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHOW(call) (errno = 0, show(#call, (long)(call)))

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;
static int ends[2];
static sigjmp_buf landing;
static char byte;

static void show(const char *text, long result)
{
    printf("%s = %ld, errno %d\n", text, result, errno);
    fflush(stdout);
}

static void clean_up(void *way)
{
    printf("cancelled %ld\n", (long)way);
    if ((long)way == 0)
        pthread_mutex_unlock(&mutex);
}

static void *block(void *way)
{
    pthread_cleanup_push(clean_up, way);
    if ((long)way == 0)
        for (pthread_mutex_lock(&mutex);;)
            pthread_cond_wait(&condition, &mutex);
    else if ((long)way == 1)
        sem_wait(&semaphore);
    else if ((long)way == 2)
        SHOW(read(ends[0], &byte, 1));
    else if ((long)way == 3)
        poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1);
    else
        sleep(100);
    pthread_cleanup_pop(0);
    return NULL;
}

static void cancel_each(void)
{
    for (long way = 0; way < 5; way++) {
        pthread_t thread;
        void *result;
        pthread_create(&thread, NULL, block, (void *)way);
        usleep(1000);
        pthread_cancel(thread);
        pthread_join(thread, &result);
        SHOW(result == PTHREAD_CANCELED);
    }
}

static void jump(int signal)
{
    siglongjmp(landing, signal);
}

static void jump_out_of_read(void)
{
    signal(SIGALRM, jump);
    if (!sigsetjmp(landing, 1)) {
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1000}, NULL);
        SHOW(read(ends[0], &byte, 1));
    }
    SHOW(write(ends[1], "x", 1));
    SHOW(read(ends[0], &byte, 1));
}

static void pass_bad_arguments(void)
{
    void *nowhere = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    SHOW(poll(nowhere, 1, 1));
    SHOW(select(1, nowhere, NULL, NULL, &(struct timeval){0}));
    SHOW(epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, ends[0], nowhere));
    SHOW(pipe(nowhere));
    SHOW(read(-1, &byte, 1));
    SHOW(write(1 << 30, &byte, 1));
    SHOW(close(-1));
    SHOW(dup2(-1, 900));
    SHOW(waitpid(-1, NULL, 0));
    SHOW(kill(getpid(), 1000));
}

static void close_in_vfork_child(void)
{
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0) {
        close(ends[1]); // NOLINT(clang-analyzer-unix.Vfork)
        _exit(0);
    }
    SHOW(waitpid(child, NULL, 0) == child);
}

#ifdef __x86_64__
int old_wait(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);
int old_signal(pthread_cond_t *);
__asm__(".symver old_wait, pthread_cond_timedwait@GLIBC_2.2.5");
__asm__(".symver old_signal, pthread_cond_signal@GLIBC_2.2.5");

/* The old condition is one pointer, and the new functions would write beyond it. */
static void use_old_condition(void)
{
    static union {
        pthread_cond_t condition;
        void *words[6];
    } old;
    pthread_mutex_lock(&mutex);
    SHOW(old_wait(&old.condition, &mutex, &(struct timespec){1, 0}));
    SHOW(old_signal(&old.condition));
    SHOW(old.words[0] && !old.words[1] && !old.words[2] && !old.words[3] && !old.words[4]);
}
#else
static void use_old_condition(void)
{
}
#endif

#define ALLOW(name) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)

__attribute__((noinline)) void confined(struct pollfd *items)
{
    SHOW(pipe2(ends, 0));
    SHOW(write(ends[1], "x", 1));
    *items = (struct pollfd){ends[0], POLLIN, 0};
    SHOW(ppoll(items, 1, NULL, NULL));
    SHOW(read(ends[0], &byte, 1));
    SHOW(close(ends[1]));
}

static void confine(void)
{
    struct pollfd *items = malloc(sizeof *items);
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(pipe2),
        ALLOW(read),
        ALLOW(write),
        ALLOW(ppoll),
        ALLOW(close),
        ALLOW(exit_group),
        ALLOW(clock_gettime),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    SHOW(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
               &(struct sock_fprog){sizeof steps / sizeof *steps, steps}));
    confined(items);
    _exit(0);
}

int main(void)
{
    sem_init(&semaphore, 0, 0);
    SHOW(pipe(ends));
    cancel_each();
    jump_out_of_read();
    pass_bad_arguments();
    close_in_vfork_child();
    use_old_condition();
    confine();
}
