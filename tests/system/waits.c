/*
 * Waits in each way, on a thread that is named after the case, until another thread ends the wait. It prints
 * each call's result and errno. On standard error it says what list_waits must find. With an argument, it
 * first says "ready PID" and waits for that file to appear.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

/* It is shared with child processes. */
static struct {
    _Atomic pid_t waiter;
    _Atomic int stage;
    sem_t semaphore;
} * shared;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_mutex_t robust;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static mtx_t c11_mutex;
static cnd_t c11_condition;
static sem_t semaphore;
static int word;
static int ends[2], other_ends[2], last_ends[2], sockets[2], counter, signals, set, locked, unlocked;
static pthread_t waiter, waker;
static pid_t process, child;
static char buffer[1 << 16];
static volatile size_t one = 1;

/* The wait must last long enough to be recorded. A raw sleep leaves no record of its own. */
static void nap(void)
{
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 200000}, NULL);
}

static void until_asleep(pid_t tid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/stat", tid);
    for (char state = 0; state != 'S'; nap()) {
        FILE *file = fopen(path, "r");
        if (!file || fscanf(file, "%*d %*s %c", &state) != 1)
            abort();
        fclose(file);
    }
}

__attribute__((noinline)) void once_waiting(void)
{
    for (shared->stage = 1; !shared->waiter;)
        nap();
    until_asleep(shared->waiter);
}

static void on_thread(const char *name, void *(*run)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, run, (void *)name);
    pthread_join(thread, NULL);
}

static struct timespec *soon(void)
{
    static struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += (deadline.tv_nsec += 2000000) / 1000000000;
    deadline.tv_nsec %= 1000000000;
    return &deadline;
}

static long take(int fd)
{
    return read(fd, buffer, 8 * one);
}
static void give(int fd)
{
    write(fd, &(uint64_t){1}, 8) < 0 ? abort() : (void)0;
}
static long unlocking(long result, pthread_mutex_t *lock)
{
    return pthread_mutex_unlock(lock), result;
}
static void ignore(int signal)
{
    (void)signal;
}

static void *disturb(void *name)
{
    prctl(PR_SET_NAME, name);
    give(other_ends[1]);
    take(other_ends[0]);
    close(dup(last_ends[1]));
    sem_post(&shared->semaphore);
    sem_wait(&shared->semaphore);
    pthread_kill(pthread_self(), SIGUSR2);
    return NULL;
}

static void *signal_condition(void *name)
{
    prctl(PR_SET_NAME, name);
    pthread_cond_signal(&condition);
    return NULL;
}

/* The waiter is signalled by one thread, and then has to wait for the mutex, which another holds. */
static void hold_past_signal(void)
{
    pthread_mutex_lock(&mutex);
    on_thread("signaller", signal_condition);
    while (__atomic_load_n(&mutex.__data.__lock, __ATOMIC_RELAXED) != 2)
        nap();
    pthread_mutex_unlock(&mutex);
}

static void in_child(void (*act)(void))
{
    if ((child = fork()) != 0)
        return;
    prctl(PR_SET_NAME, "child");
    once_waiting();
    act();
    _exit(0);
}

static void nothing(void)
{
}
static void write_pipe(void)
{
    give(ends[1]);
}
static void post_shared(void)
{
    sem_post(&shared->semaphore);
}
static void set_latch(void)
{
    kill(process, SIGURG);
}
static void reap(void)
{
    waitpid(child, NULL, 0);
}

static long poll_heap(void)
{
    static struct pollfd items[2];
    items[0] = (struct pollfd){sockets[0], POLLIN, 0};
    items[1] = (struct pollfd){ends[0], POLLIN, 0};
    return poll(items, 2 * one, -1) + take(ends[0]);
}

static long select_pipe(void)
{
    fd_set inputs;
    FD_ZERO(&inputs);
    FD_SET(ends[0], &inputs);
    return select(ends[0] + 1, &inputs, NULL, NULL, NULL) + take(ends[0]);
}

static long epoll_once(int timeout)
{
    struct epoll_event event;
    long result = epoll_wait(set, &event, 1, timeout);
    return result == 1 ? read(event.data.fd, buffer, 128) : result;
}

static long overfill(void)
{
    static char bytes[sizeof buffer + 1];
    return write(ends[1], bytes, sizeof bytes);
}

static long accept_signal(void)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGURG);
    return sigwaitinfo(&wanted, NULL);
}

#define ONCE once_waiting(), on_thread("decoy", disturb)
#define LOCKED(wait) (pthread_mutex_lock(&mutex), unlocking(wait, &mutex))

/* The name; the call, the waker and the holder; how it waits; what the thread "waker" does. */
#define CASES(X)                                                                                             \
    X(mutex, "pthread_mutex_lock waker waker", unlocking(pthread_mutex_lock(&mutex), &mutex),                \
      pthread_mutex_lock(&mutex), ONCE, pthread_mutex_unlock(&mutex))                                        \
    X(recursive, "pthread_mutex_lock waker waker", unlocking(pthread_mutex_lock(&recursive), &recursive),    \
      pthread_mutex_lock(&recursive), pthread_mutex_lock(&recursive), ONCE,                                  \
      pthread_mutex_unlock(&recursive), pthread_mutex_unlock(&recursive))                                    \
    X(robust, "pthread_mutex_lock waker waker", unlocking(pthread_mutex_lock(&robust), &robust),             \
      pthread_mutex_lock(&robust), ONCE, pthread_mutex_unlock(&robust))                                      \
    X(reader, "pthread_rwlock_rdlock waker waker",                                                           \
      (pthread_rwlock_rdlock(&rwlock), pthread_rwlock_unlock(&rwlock)), pthread_rwlock_wrlock(&rwlock),      \
      ONCE, pthread_rwlock_unlock(&rwlock))                                                                  \
    X(writer, "pthread_rwlock_wrlock waker waker",                                                           \
      (pthread_rwlock_wrlock(&rwlock), pthread_rwlock_unlock(&rwlock)), pthread_rwlock_rdlock(&rwlock),      \
      ONCE, pthread_rwlock_unlock(&rwlock))                                                                  \
    X(mtx, "mtx_lock waker waker", (mtx_lock(&c11_mutex), mtx_unlock(&c11_mutex)), mtx_lock(&c11_mutex),     \
      ONCE, mtx_unlock(&c11_mutex))                                                                          \
    X(cnd, "cnd_wait waker -",                                                                               \
      (mtx_lock(&c11_mutex), cnd_wait(&c11_condition, &c11_mutex), mtx_unlock(&c11_mutex)), ONCE,            \
      cnd_broadcast(&c11_condition))                                                                         \
    X(condition, "pthread_cond_wait waker -", LOCKED(pthread_cond_wait(&condition, &mutex)), ONCE,           \
      pthread_cond_signal(&condition), on_thread("late", signal_condition))                                  \
    X(relock, "pthread_cond_wait signaller waker", LOCKED(pthread_cond_wait(&condition, &mutex)), ONCE,      \
      hold_past_signal())                                                                                    \
    X(cond_timeout, "pthread_cond_timedwait - -",                                                            \
      LOCKED(pthread_cond_timedwait(&condition, &mutex, soon())), 0)                                         \
    X(semaphore, "sem_wait waker -", sem_wait(&semaphore), ONCE, sem_post(&semaphore))                       \
    X(shared_sem, "sem_wait child -", sem_wait(&shared->semaphore), in_child(post_shared), reap())           \
    X(futex, "futex waker -", syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL), ONCE,                  \
      syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1))                                                      \
    X(join, "pthread_join waker -", pthread_join(waker, NULL), ONCE)                                         \
    X(pipe, "read waker -", take(ends[0]), ONCE, give(ends[1]))                                              \
    X(child_pipe, "read child -", take(ends[0]), in_child(write_pipe), reap())                               \
    X(unseen, "read - -", take(ends[0]), ONCE, syscall(SYS_write, ends[1], buffer, 8))                       \
    X(full_pipe, "write waker -", overfill() + read(ends[0], buffer, sizeof buffer), ONCE,                   \
      read(ends[0], buffer, sizeof buffer / 2))                                                              \
    X(eventfd, "read waker -", take(counter), ONCE, eventfd_write(dup(counter), 1))                          \
    X(socket, "recv waker -", recv(sockets[0], buffer, one, 0), ONCE, send(sockets[1], "x", 1, 0))           \
    X(poll, "poll waker -", poll_heap(), ONCE, give(ends[1]))                                                \
    X(select, "select waker -", select_pipe(), ONCE, give(ends[1]))                                          \
    X(epoll, "epoll_wait waker -", epoll_once(-1), ONCE, give(counter))                                      \
    X(latch, "epoll_wait child -", epoll_once(-1), in_child(set_latch), reap())                              \
    X(poll_timeout, "epoll_wait - -", epoll_once(2), 0)                                                      \
    X(interrupted, "poll waker -", poll(NULL, 0, -1), ONCE, pthread_kill(waiter, SIGUSR1))                   \
    X(sigwait, "sigwaitinfo waker -", accept_signal(), ONCE, kill(process, SIGURG))                          \
    X(sleep, "usleep - -", usleep(1000), 0)                                                                  \
    X(child, "waitpid child -", waitpid(child, NULL, 0) == child, in_child(nothing))                         \
    X(flock, "flock - -", flock(unlocked, LOCK_EX), flock(locked, LOCK_EX), ONCE, flock(locked, LOCK_UN))    \
    X(closed, "read waker -", take(last_ends[0]), ONCE, close(last_ends[1]))

#define X(name, expected, wait, ...)                                                                         \
    static long wait_##name(void)                                                                            \
    {                                                                                                        \
        return wait;                                                                                         \
    }                                                                                                        \
    static void wake_##name(void)                                                                            \
    {                                                                                                        \
        (void)!(__VA_ARGS__, 0);                                                                             \
    }
#pragma GCC diagnostic ignored "-Wunused-value"
#pragma GCC diagnostic ignored "-Wunused-result"
CASES(X)
#undef X

static const struct way {
    const char *name;
    const char *expected;
    long (*wait)(void);
    void (*wake)(void);
} ways[] = {
#define X(name, expected, ...) {#name, expected, wait_##name, wake_##name},
    CASES(X)};

static void *run_waker(void *way)
{
    prctl(PR_SET_NAME, "waker");
    ((const struct way *)way)->wake();
    shared->stage = 1;
    return NULL;
}

static void *run_waiter(void *context)
{
    const struct way *way = context;
    prctl(PR_SET_NAME, way->name);
    waiter = pthread_self();
    pthread_create(&waker, NULL, run_waker, context);
    while (!shared->stage || (way->wait == wait_child && !__atomic_load_n(&child, __ATOMIC_RELAXED)))
        nap();
    shared->waiter = gettid();
    errno = EDOM;
    long result = way->wait();
    printf("%s %ld %d\n", way->name, result, errno);
    fflush(stdout);
    return NULL;
}

static void prepare(void)
{
    process = getpid();
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(&shared->semaphore, 1, 0);
    sem_init(&semaphore, 0, 0);
    mtx_init(&c11_mutex, mtx_plain);
    cnd_init(&c11_condition);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&robust, &attributes);
    sigset_t latch;
    sigemptyset(&latch);
    sigaddset(&latch, SIGURG);
    sigprocmask(SIG_BLOCK, &latch, NULL);
    signal(SIGUSR1, ignore);
    signal(SIGUSR2, ignore);
    set = epoll_create1(0);
    if (pipe(ends) || pipe(other_ends) || pipe(last_ends) || fcntl(ends[1], F_SETPIPE_SZ, sizeof buffer) < 0)
        abort();
    counter = eventfd(0, 0);
    signals = signalfd(-1, &latch, 0);
    epoll_ctl(set, EPOLL_CTL_ADD, counter, &(struct epoll_event){EPOLLIN, {.fd = counter}});
    epoll_ctl(set, EPOLL_CTL_ADD, signals, &(struct epoll_event){EPOLLIN, {.fd = signals}});
    locked = open("lock", O_CREAT | O_RDWR, 0600);
    unlocked = open("lock", O_RDWR);
}

int main(int argc, char **argv)
{
    prepare();
    if (argc > 1) {
        printf("ready %d\n", process);
        fflush(stdout);
        while (access(argv[1], F_OK) < 0)
            usleep(5000);
    }
    socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
    for (const struct way *way = ways; way < ways + sizeof ways / sizeof *ways; way++) {
        shared->stage = shared->waiter = child = 0;
        pthread_t thread;
        pthread_create(&thread, NULL, run_waiter, (void *)way);
        pthread_join(thread, NULL);
        if (way->wait != wait_join)
            pthread_join(waker, NULL);
        fprintf(stderr, "waits %s %s\n", way->name, way->expected);
    }
    return 0;
}
