/* For blocked.c: the two ends of its transfers, and its clock. */
#pragma once

#include "program.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <malloc.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#define BYTES (1 << 20)
#define PIPE_BYTES (1 << 16)
/* The test stops the program after half of this. A wait that starts again then takes half as long again. */
#define TIMEOUT_S 4
#define TIMEOUT (&(struct timespec){.tv_sec = TIMEOUT_S})
#define SHORT_TIMEOUT_MS 2000

static char pattern[BYTES];
static int threads_to_block;
static __thread double began;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void await_file(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(20000);
}

TRACED void begin(void)
{
    char name[32];
    snprintf(name, sizeof name, "ready.%d", getpid());
    if (__atomic_sub_fetch(&threads_to_block, 1, __ATOMIC_RELAXED) == 0)
        close(creat(name, 0666));
    began = now();
}

/* Some timeouts count in ticks, and may end one early. */
static bool is_on_time(void)
{
    double waited = now() - began;
    dprintf(1, "waited %.3f s\n", waited);
    return waited > TIMEOUT_S - 0.011 && waited < TIMEOUT_S * 1.5;
}

/* For SHORT_TIMEOUT_MS. */
static bool is_late_by_under(double seconds)
{
    double late = now() - began - SHORT_TIMEOUT_MS / 1e3;
    dprintf(1, "late by %.4f s\n", late);
    return late > -0.011 && late < seconds;
}

/* True in a child, once it is time to act. If the child fails, it ends its parent. */
static bool is_other_end(void)
{
    if (fork())
        return false;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    await_file("go");
    return true;
}

static void end_child(bool is_well)
{
    if (!is_well)
        kill(getppid(), SIGABRT);
    _exit(0);
}

static void drain_later(int fd, size_t size)
{
    if (!is_other_end())
        return;
    char bytes[4096];
    size_t done = 0;
    for (ssize_t got; done < size && (got = read(fd, bytes, sizeof bytes)) > 0; done += (size_t)got)
        if (memcmp(bytes, pattern + done, (size_t)got) != 0)
            break;
    end_child(done == size);
}

/* Ten bytes now, and ninety later. */
static void feed(int fd)
{
    CHECK(write(fd, pattern, 10) == 10);
    if (is_other_end())
        end_child(write(fd, pattern + 10, 90) == 90);
}

/* Writes when two fifths of SHORT_TIMEOUT_MS have passed, and then makes the file "woken". */
static void wake_midway(int fd, const void *bytes, size_t size)
{
    if (fork() == 0)
        end_child(usleep(SHORT_TIMEOUT_MS * 400) == 0 && write(fd, bytes, size) == (ssize_t)size &&
                  close(creat("woken", 0666)) == 0);
}

/* Sends a stream of SIGCHLD that is addressed to the thread, as if its children kept ending. */
static void pester(pid_t tid)
{
    if (fork())
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (kill(tid, SIGCHLD) == 0)
        usleep(20);
    _exit(0);
}

static int *unix_pair(int ends[2], int type)
{
    CHECK(socketpair(AF_UNIX, type, 0, ends) == 0);
    return ends;
}

static int listener(struct sockaddr_in *address)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){PIPE_BYTES}, sizeof(int));
    SKIP_UNLESS(bind(fd, (void *)address, sizeof *address) == 0);
    CHECK(listen(fd, 0) == 0 && getsockname(fd, (void *)address, &(socklen_t){sizeof *address}) == 0);
    return fd;
}

static int *tcp_pair(int ends[2])
{
    struct sockaddr_in address;
    int fd = listener(&address);
    ends[1] = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){PIPE_BYTES}, sizeof(int));
    CHECK(connect(ends[1], (void *)&address, sizeof address) == 0 && (ends[0] = accept(fd, NULL, NULL)) >= 0);
    return ends;
}

static int with_timeout(int fd, int option)
{
    CHECK(setsockopt(fd, SOL_SOCKET, option, &(struct timeval){TIMEOUT_S, 0}, sizeof(struct timeval)) == 0);
    return fd;
}

static void terminal_pair(int ends[2], cc_t least, cc_t tenths)
{
    struct termios modes;
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY);
    SKIP_UNLESS(ends[0] >= 0 && unlockpt(ends[0]) == 0);
    char name[64];
    CHECK(ptsname_r(ends[0], name, sizeof name) == 0);
    CHECK((ends[1] = open(name, O_RDWR | O_NOCTTY)) >= 0 && tcgetattr(ends[1], &modes) == 0);
    cfmakeraw(&modes);
    modes.c_cc[VMIN] = least;
    modes.c_cc[VTIME] = tenths;
    CHECK(tcsetattr(ends[1], TCSANOW, &modes) == 0);
}
