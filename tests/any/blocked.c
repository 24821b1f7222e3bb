/*
 * blocked WAY...: makes one blocking system call of each way, the first on the main thread, and aborts unless
 * it ends as it would untraced. The other end of a transfer acts once the file "go" exists.
 */
#include "blocked.h"

static struct iovec pieces[] = {
    {pattern, 7}, {pattern + 7, 600000}, {pattern, 0}, {pattern + 600007, BYTES - 600007}};

static void writes(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    drain_later(ends[0], BYTES);
    begin();
    /* The kernel keeps a call's arguments in their registers, and so must whatever finishes it. */
    long result = SYS_write, fd = ends[1], size = BYTES;
    const char *bytes = pattern;
    __asm__ volatile("syscall" : "+a"(result), "+D"(fd), "+S"(bytes), "+d"(size) : : "rcx", "r11", "memory");
    CHECK(result == BYTES && fd == ends[1] && bytes == pattern && size == BYTES);
}

static void writes_vectors(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    drain_later(ends[0], BYTES);
    begin();
    CHECK(writev(ends[1], pieces, 4) == BYTES);
}

static void writes_terminal(void)
{
    int ends[2];
    terminal_pair(ends, 1, 0);
    drain_later(ends[0], BYTES);
    begin();
    CHECK(write(ends[1], pattern, BYTES) == BYTES);
}

static void sends(void)
{
    int ends[2];
    drain_later(tcp_pair(ends)[0], BYTES);
    begin();
    CHECK(send(ends[1], pattern, BYTES, MSG_NOSIGNAL) == BYTES);
}

static void sends_message(void)
{
    int ends[2];
    drain_later(unix_pair(ends, SOCK_STREAM)[0], BYTES);
    begin();
    CHECK(sendmsg(ends[1], &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 4}, 0) == BYTES);
}

static void sends_messages(void)
{
    enum {
        COUNT = BYTES / 4096
    };
    int ends[2];
    struct iovec vectors[COUNT];
    struct mmsghdr messages[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        vectors[i] = (struct iovec){pattern + i * 4096, 4096};
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &vectors[i], .msg_iovlen = 1}};
    }
    drain_later(unix_pair(ends, SOCK_DGRAM)[0], BYTES);
    begin();
    CHECK(sendmmsg(ends[1], messages, COUNT, 0) == COUNT);
}

static void sends_file(void)
{
    int ends[2];
    int file = memfd_create("file", 0);
    off_t offset = 0;
    CHECK(write(file, pattern, BYTES) == BYTES);
    drain_later(tcp_pair(ends)[0], BYTES);
    begin();
    CHECK(sendfile(ends[1], file, &offset, 2 * (size_t)BYTES) == BYTES && offset == BYTES);
}

static void splices(void)
{
    int ends[2];
    int from[2];
    CHECK(pipe(from) == 0);
    SKIP_UNLESS(fcntl(from[1], F_SETPIPE_SZ, BYTES) >= BYTES);
    CHECK(write(from[1], pattern, BYTES) == BYTES);
    drain_later(tcp_pair(ends)[0], BYTES);
    begin();
    CHECK(splice(from[0], NULL, ends[1], NULL, 2 * (size_t)BYTES, 0) == BYTES);
}

static void receives(void)
{
    int ends[2];
    char bytes[100];
    feed(unix_pair(ends, SOCK_STREAM)[1]);
    begin();
    CHECK(recv(ends[0], bytes, 100, MSG_WAITALL) == 100 && memcmp(bytes, pattern, 100) == 0);
}

static void receives_message(void)
{
    int ends[2];
    char bytes[100];
    struct iovec vectors[] = {{bytes, 4}, {bytes + 4, 50}, {bytes + 54, 46}};
    feed(tcp_pair(ends)[1]);
    begin();
    CHECK(recvmsg(ends[0], &(struct msghdr){.msg_iov = vectors, .msg_iovlen = 3}, MSG_WAITALL) == 100);
    CHECK(memcmp(bytes, pattern, 100) == 0);
}

static void receives_messages(void)
{
    int ends[2];
    char bytes[200];
    struct iovec vectors[] = {{bytes, 100}, {bytes + 100, 100}};
    struct mmsghdr messages[] = {{.msg_hdr = {.msg_iov = vectors, .msg_iovlen = 1}},
                                 {.msg_hdr = {.msg_iov = vectors + 1, .msg_iovlen = 1}}};
    feed(unix_pair(ends, SOCK_DGRAM)[1]);
    begin();
    CHECK(recvmmsg(ends[0], messages, 2, 0, NULL) == 2 && messages[0].msg_len == 10 &&
          messages[1].msg_len == 90);
    CHECK(recv(ends[0], bytes, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN);
}

static void receives_to_the_end(void)
{
    int ends[2];
    char bytes[100];
    CHECK(write(unix_pair(ends, SOCK_STREAM)[1], pattern, 10) == 10);
    if (is_other_end())
        end_child(shutdown(ends[1], SHUT_WR) == 0);
    begin();
    CHECK(recv(ends[0], bytes, 100, MSG_WAITALL) == 10 && access("go", F_OK) == 0);
}

static void peeks(void)
{
    int ends[2];
    char bytes[100];
    feed(tcp_pair(ends)[1]);
    begin();
    CHECK(recv(ends[0], bytes, 100, MSG_WAITALL | MSG_PEEK) == 100 && memcmp(bytes, pattern, 100) == 0);
}

static void reads_to_low_water(void)
{
    int ends[2];
    char bytes[200];
    feed(unix_pair(ends, SOCK_STREAM)[1]);
    CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVLOWAT, &(int){50}, sizeof(int)) == 0);
    begin();
    CHECK(read(ends[0], bytes, sizeof bytes) == 100 && memcmp(bytes, pattern, 100) == 0);
}

static void reads_terminal(void)
{
    int ends[2];
    char bytes[200];
    terminal_pair(ends, 20, 0);
    feed(ends[0]);
    usleep(100000);
    begin();
    ssize_t got = read(ends[1], bytes, 50);
    CHECK(got == 50 && memcmp(bytes, pattern, 50) == 0);
}

static void ignore(int number)
{
    (void)number;
}

/* A handler ends a write that has moved some bytes, even with SA_RESTART. */
static void is_signalled(void)
{
    int ends[2];
    pid_t tid = gettid();
    CHECK(pipe(ends) == 0 && fcntl(ends[1], F_SETPIPE_SZ, PIPE_BYTES) == PIPE_BYTES);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);
    if (is_other_end())
        end_child(tgkill(getppid(), tid, SIGUSR1) == 0);
    begin();
    CHECK(write(ends[1], pattern, BYTES) == PIPE_BYTES && access("go", F_OK) == 0);
}

static void note_cleanup(bool **has_run)
{
    **has_run = true;
}

/* With -fexceptions, the cleanup runs only if the unwinder gets through to this frame. */
static void *write_for_ever(void *has_run)
{
    __attribute__((cleanup(note_cleanup))) bool *note = has_run;
    int ends[2];
    CHECK(pipe(ends) == 0);
    begin();
    CHECK(write(ends[1], pattern, BYTES) < 0 && note);
    return NULL;
}

static void is_cancelled(void)
{
    pthread_t thread;
    bool has_run = false;
    CHECK(pthread_create(&thread, NULL, write_for_ever, &has_run) == 0);
    await_file("go");
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, NULL) == 0 && has_run);
}

static void write_in_handler(int number)
{
    (void)number;
    writes();
}

/* Such a thread is stopped, but cannot be borrowed. */
static void writes_in_handler(void)
{
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = write_in_handler}, NULL);
    raise(SIGUSR2);
}

/* Nothing can finish this one, so it must not be stopped. */
static void receives_with_descriptors(void)
{
    int ends[2];
    char bytes[100];
    char control[64];
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, 100},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    feed(unix_pair(ends, SOCK_STREAM)[1]);
    begin();
    CHECK(recvmsg(ends[0], &message, MSG_WAITALL) == 100);
}

/* It never sleeps, and is cut short all the same. */
static void reads_zeros(void)
{
    char *bytes = malloc(8 * (size_t)BYTES);
    int fd = open("/dev/zero", O_RDONLY);
    for (begin(); access("go", F_OK) != 0;)
        CHECK(read(fd, bytes, 8 * (size_t)BYTES) == 8 * (ssize_t)BYTES &&
              syscall(SYS_getrandom, bytes, BYTES / 4, 0) == BYTES / 4);
    free(bytes);
}

/* The kernel passes it over when it looks for a thread to wake. */
static void idles(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    begin();
}

static void waits_for_event(void)
{
    int ends[2];
    int fd = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(epoll_ctl(fd, EPOLL_CTL_ADD, unix_pair(ends, SOCK_STREAM)[0], &event) == 0);
    if (is_other_end())
        end_child(write(ends[1], pattern, 1) == 1);
    begin();
    CHECK(epoll_wait(fd, &event, 1, getenv("NO_TIMEOUT") ? -1 : 1000000) == 1);
}

/* It keeps the lock of the main arena most of the time, so a borrowed thread has to wait for it. */
static void allocates(void)
{
    for (begin(); access("go", F_OK) != 0;)
        for (int i = 0; i < 1000; i++)
            malloc_trim(0);
}

static void is_pestered(void)
{
    pester(gettid());
    waits_for_event();
}

static void times_epoll(void)
{
    begin();
    CHECK(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, TIMEOUT_S * 1000) == 0 && is_on_time());
}

static void times_epoll_pwait2(void)
{
    begin();
    long result = syscall(SYS_epoll_pwait2, epoll_create1(0), &(struct epoll_event){0}, 1, TIMEOUT, NULL, 8);
    CHECK((result < 0 && errno == ENOSYS) || (result == 0 && is_on_time()));
}

static void times_signal(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPWR);
    begin();
    CHECK(sigtimedwait(&set, NULL, TIMEOUT) < 0 && errno == EAGAIN && is_on_time());
}

static void times_semaphore(void)
{
    int id = semget(IPC_PRIVATE, 1, 0600);
    SKIP_UNLESS(id >= 0);
    begin();
    bool has_timed_out = semtimedop(id, &(struct sembuf){.sem_op = -1}, 1, TIMEOUT) < 0 && errno == EAGAIN;
    semctl(id, 0, IPC_RMID);
    CHECK(has_timed_out && is_on_time());
}

/* One of the two events that it waits for is there. */
static void times_aio(void)
{
    aio_context_t context = 0;
    struct io_event events[2];
    struct iocb request = {.aio_lio_opcode = IOCB_CMD_PWRITE,
                           .aio_fildes = (unsigned)memfd_create("file", 0)};
    SKIP_UNLESS(syscall(SYS_io_setup, 2, &context) == 0);
    CHECK(syscall(SYS_io_submit, context, 1, &(struct iocb *){&request}) == 1);
    begin();
    CHECK(syscall(SYS_io_getevents, context, 2, 2, events, TIMEOUT) == 1 && is_on_time());
}

/* It submits one request, which is all zeros and does nothing, and waits for two. */
static void times_ring(void)
{
    struct io_uring_params shape = {0};
    int fd = (int)syscall(SYS_io_uring_setup, 2, &shape);
    SKIP_UNLESS(fd >= 0 && (shape.features & IORING_FEAT_EXT_ARG));
    char *queue = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, IORING_OFF_SQ_RING);
    *(unsigned *)(queue + shape.sq_off.tail) = 1;
    struct io_uring_getevents_arg extension = {.ts = (unsigned long)TIMEOUT};
    begin();
    CHECK(syscall(SYS_io_uring_enter, fd, 1, 2, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &extension,
                  sizeof extension) == 1);
    CHECK(is_on_time());
}

static void times_read(void)
{
    int ends[2];
    with_timeout(unix_pair(ends, SOCK_DGRAM)[0], SO_RCVTIMEO);
    begin();
    CHECK(read(ends[0], &(char){0}, 1) < 0 && errno == EAGAIN && is_on_time());
}

static void times_receive(void)
{
    int ends[2];
    char bytes[100];
    CHECK(write(tcp_pair(ends)[1], pattern, 10) == 10);
    begin();
    CHECK(recv(with_timeout(ends[0], SO_RCVTIMEO), bytes, 100, MSG_WAITALL) == 10 && is_on_time());
}

static void times_send(void)
{
    int ends[2];
    with_timeout(unix_pair(ends, SOCK_STREAM)[1], SO_SNDTIMEO);
    begin();
    CHECK(send(ends[1], pattern, BYTES, 0) > 0 && is_on_time());
}

/* Its last progress comes long after its start, and before the attach. */
static void times_slow_receive(void)
{
    int ends[2];
    char bytes[100];
    wake_midway(tcp_pair(ends)[1], pattern, 10);
    struct timeval timeout = {.tv_sec = SHORT_TIMEOUT_MS / 1000};
    CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    begin();
    CHECK(recv(ends[0], bytes, 100, MSG_WAITALL) == 10 && is_late_by_under(0.3));
}

/* An event that is gone when the thread looks wakes it, and does not end its call. */
static void times_woken_epoll(void)
{
    int fd = epoll_create1(0);
    int counter = eventfd(0, 0);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(epoll_ctl(fd, EPOLL_CTL_ADD, counter, &event) == 0);
    /* To add zero wakes those who wait, and leaves nothing to read. */
    wake_midway(counter, &(uint64_t){0}, sizeof(uint64_t));
    begin();
    CHECK(epoll_wait(fd, &event, 1, SHORT_TIMEOUT_MS) == 0 && is_late_by_under(0.3));
}

/* The attach comes after the wakeup, and the deadline is too far away to wait for. */
static void polls_patiently(void)
{
    int fd = epoll_create1(0);
    int counter = eventfd(0, 0);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(epoll_ctl(fd, EPOLL_CTL_ADD, counter, &event) == 0);
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        while (usleep(300000) == 0 && write(counter, &(uint64_t){0}, sizeof(uint64_t)) > 0)
            close(creat("woken", 0666));
    }
    begin();
    epoll_wait(fd, &event, 1, 1000000);
    CHECK(!"it returned");
}

/* Each of its calls has the same arguments and a long timeout, and ends with an event, as a server's does. */
static void serves(void)
{
    int fd = epoll_create1(0);
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(epoll_ctl(fd, EPOLL_CTL_ADD, timer, &event) == 0);
    CHECK(timerfd_settime(timer, 0, &(struct itimerspec){{0, 200000000}, {0, 200000000}}, NULL) == 0);
    for (begin(); access("go", F_OK) != 0;)
        CHECK(epoll_wait(fd, &event, 1, 1000000) == 1 && read(timer, &(uint64_t){0}, sizeof(uint64_t)) > 0);
}

/* A signal does not end its call. */
static void reads_from_child(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    if (is_other_end())
        end_child(write(ends[1], pattern, 1) == 1);
    begin();
    CHECK(read(ends[0], &(char){0}, 1) == 1);
}

static void reads_and_is_pestered(void)
{
    pester(gettid());
    reads_from_child();
}

static int shared_socket;

static void *receive_or_time_out(void *got)
{
    began = now();
    *(ssize_t *)got =
        recvmsg(shared_socket, &(struct msghdr){.msg_iov = &(struct iovec){pattern, 1}, .msg_iovlen = 1}, 0);
    CHECK(*(ssize_t *)got == 1 || (errno == EAGAIN && is_on_time()));
    return NULL;
}

/* Several threads wait for one message, which comes after the stop. The losers keep their deadlines. */
static void times_rivals(void)
{
    int ends[2];
    pthread_t rivals[8];
    ssize_t got[8];
    shared_socket = with_timeout(unix_pair(ends, SOCK_DGRAM)[0], SO_RCVTIMEO);
    for (size_t i = 0; i < 8; i++)
        CHECK(pthread_create(&rivals[i], NULL, receive_or_time_out, &got[i]) == 0);
    begin();
    await_file("go");
    CHECK(write(ends[1], pattern, 1) == 1);
    for (size_t i = 0; i < 8; i++)
        pthread_join(rivals[i], NULL);
}

/* Nothing can keep its deadline, which is far away. */
static void accepts_patiently(void)
{
    int fd = listener(&(struct sockaddr_in){0});
    CHECK(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){1000, 0}, sizeof(struct timeval)) == 0);
    begin();
    accept(fd, NULL, NULL);
    CHECK(!"it returned");
}

static void times_accept(void)
{
    int fd = with_timeout(listener(&(struct sockaddr_in){0}), SO_RCVTIMEO);
    begin();
    CHECK(accept(fd, NULL, NULL) < 0 && errno == EAGAIN && is_on_time());
}

/* The first connection fills the listener's queue. */
static void times_connect(void)
{
    struct sockaddr_in address;
    listener(&address);
    CHECK(connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address) == 0);
    int fd = with_timeout(socket(AF_INET, SOCK_STREAM, 0), SO_SNDTIMEO);
    begin();
    CHECK(connect(fd, (void *)&address, sizeof address) < 0 && errno == EINPROGRESS && is_on_time());
}

static void times_between_keys(void)
{
    int ends[2];
    char bytes[20];
    terminal_pair(ends, 20, TIMEOUT_S * 10);
    CHECK(write(ends[0], pattern, 10) == 10);
    begin();
    CHECK(read(ends[1], bytes, sizeof bytes) == 10 && is_on_time());
}

/* Nothing can finish this one either, but it ends by itself. */
static void times_terminal(void)
{
    int ends[2];
    terminal_pair(ends, 0, TIMEOUT_S * 10);
    begin();
    CHECK(read(ends[1], &(char){0}, 1) == 0 && is_on_time());
}

static void *run(void *way)
{
    ((void (*)(void))way)();
    await_file("stop");
    return NULL;
}

#define WAY(name)                                                                                            \
    {                                                                                                        \
#name, name                                                                                          \
    }

int main(int argc, char **argv)
{
    // clang-format off
    static const struct {
        const char *name;
        void (*call)(void);
    } ways[] = {
        WAY(writes), WAY(writes_vectors), WAY(writes_terminal), WAY(sends), WAY(sends_message), WAY(sends_messages),
        WAY(sends_file), WAY(splices), WAY(receives), WAY(receives_message), WAY(receives_messages),
        WAY(receives_to_the_end), WAY(peeks), WAY(reads_to_low_water), WAY(reads_terminal), WAY(is_signalled),
        WAY(is_cancelled), WAY(writes_in_handler), WAY(receives_with_descriptors), WAY(reads_zeros),
        WAY(times_epoll), WAY(times_epoll_pwait2), WAY(times_signal), WAY(times_semaphore), WAY(times_aio),
        WAY(times_ring), WAY(times_read), WAY(times_receive), WAY(times_send), WAY(times_accept),
        WAY(times_connect), WAY(times_between_keys), WAY(times_terminal), WAY(times_rivals), WAY(accepts_patiently),
        WAY(waits_for_event), WAY(idles), WAY(allocates), WAY(is_pestered), WAY(times_slow_receive), WAY(times_woken_epoll),
        WAY(polls_patiently), WAY(serves), WAY(reads_and_is_pestered)};
    // clang-format on
    pthread_t threads[64];
    for (size_t i = 0; i < BYTES; i++)
        pattern[i] = (char)(i % 251);
    /* Otherwise, with a child on each thread, only those with a real-time priority could attach. */
    if (!getenv("GETS_SIGCHLD"))
        signal(SIGCHLD, SIG_IGN);
    threads_to_block = argc - 1;
    for (int i = argc - 1; i > 0; i--) {
        size_t way = 0;
        while (strcmp(ways[way].name, argv[i]) != 0)
            way++;
        if (i > 1)
            CHECK(pthread_create(&threads[i], NULL, run, (void *)ways[way].call) == 0);
        else
            run((void *)ways[way].call);
    }
    for (int i = 2; i < argc; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
