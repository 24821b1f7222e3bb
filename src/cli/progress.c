#include "cli/progress.h"

#include "base/io.h"
#include "base/text.h"
#include "cli/terminal.h"
#include "clock/clock.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <termios.h>

#define DELAY_NS (500 * NS_PER_MS)
#define INTERVAL_NS (100 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"

static struct {
    pthread_mutex_t lock; /* guards the members up to `done`, and the line on the terminal */
    pthread_cond_t has_ended;
    uint64_t next_ns;         /* nothing is drawn before this; 0 until the first call */
    uint64_t yields_until_ns; /* the thread leaves a line from progress_show() alone until then */
    bool is_shown;            /* progress_clear_at_death() reads it without the lock */
    bool is_suspended;
    bool is_reading;
    uint64_t start_ns;
    int pipe;
    bool pipe_was_closed;
    void (*stop)(void);
    /* The reader stores these without the lock, and draw_reading() copes with a pair that does not match. */
    uint64_t done;
    uint64_t total;
    bool has_thread; /* only the main thread uses these two */
    pthread_t thread;
} progress = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .pipe = -1};

static void delay(void)
{
    progress.next_ns = is_capable_terminal(STDERR_FILENO) ? clock_ns(CLOCK_MONOTONIC) + DELAY_NS : UINT64_MAX;
}

static void erase(void)
{
    if (LOAD(progress.is_shown))
        write_all(STDERR_FILENO, ERASE_LINE, strlen(ERASE_LINE));
    STORE(progress.is_shown, false);
}

static void draw(const char *text)
{
    /* A job in the background leaves the screen to the shell. */
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (foreground > 0 && foreground != getpgrp())
        return;
    char line[96];
    int length = snprintf(line, sizeof line, ERASE_LINE "ftrail: %.71s\r", text);
    STORE(progress.is_shown, true);
    write_all(STDERR_FILENO, line, (size_t)length);
}

void progress_show(const char *format, ...)
{
    pthread_mutex_lock(&progress.lock);
    if (!progress.next_ns)
        delay();
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (now >= progress.next_ns && !progress.is_suspended) {
        progress.next_ns = now + INTERVAL_NS;
        progress.yields_until_ns = now + DELAY_NS;
        char text[72];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(text, sizeof text, format, arguments);
        va_end(arguments);
        draw(text);
    }
    pthread_mutex_unlock(&progress.lock);
}

void progress_clear(void)
{
    pthread_mutex_lock(&progress.lock);
    erase();
    /* The caller is about to print, and the thread must not draw in between. */
    if (progress.is_reading)
        delay();
    pthread_mutex_unlock(&progress.lock);
}

void progress_clear_at_death(void)
{
    erase();
}

/* Behind a pipe there may be a pager of the user's own, which takes the terminal out of its usual mode. */
static bool is_terminal_taken(void)
{
    struct termios modes;
    return progress.pipe >= 0 && tcgetattr(STDERR_FILENO, &modes) == 0 && !(modes.c_lflag & ICANON);
}

static void draw_reading(void)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (progress.is_suspended || now < max_u64(progress.next_ns, progress.yields_until_ns) ||
        is_terminal_taken())
        return;
    uint64_t done = LOAD(progress.done);
    uint64_t total = LOAD(progress.total);
    char amount[32] = "";
    if (total)
        snprintf(amount, sizeof amount, ", %u%%",
                 (unsigned)((double)min_u64(done, total) * 100 / (double)total));
    else if (done)
        snprintf(amount, sizeof amount, ", %s", size_text(done).text);
    char text[72];
    snprintf(text, sizeof text, "reading%s (%" PRIu64 " s)", amount, (now - progress.start_ns) / NS_PER_S);
    draw(text);
}

/* A command that has something to write finds out by itself, and ends in order. It gets one interval for
 * that. */
static void check_pipe(void)
{
    if (progress.pipe_was_closed) {
        erase();
        progress.stop();
    }
    struct pollfd end = {.fd = progress.pipe};
    progress.pipe_was_closed = poll(&end, 1, 0) > 0 && (end.revents & POLLERR);
}

static void *watch(void *unused)
{
    pthread_mutex_lock(&progress.lock);
    while (progress.is_reading) {
        check_pipe();
        draw_reading();
        struct timespec deadline = timespec_of(clock_ns(CLOCK_MONOTONIC) + INTERVAL_NS);
        pthread_cond_clockwait(&progress.has_ended, &progress.lock, CLOCK_MONOTONIC, &deadline);
    }
    pthread_mutex_unlock(&progress.lock);
    return unused;
}

/* The thread takes no signals, so that a handler always halts the main thread's work. Without it, that goes
 * on. */
static void start_thread(void)
{
    if (progress.has_thread)
        return;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    progress.has_thread = pthread_create(&progress.thread, NULL, watch, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void progress_begin_reading(void)
{
    progress.is_reading = true;
    progress.start_ns = clock_ns(CLOCK_MONOTONIC);
    delay();
    if (is_capable_terminal(STDERR_FILENO))
        start_thread();
}

void progress_end_reading(void)
{
    pthread_mutex_lock(&progress.lock);
    progress.is_reading = false;
    erase();
    pthread_cond_signal(&progress.has_ended);
    pthread_mutex_unlock(&progress.lock);
    if (progress.has_thread)
        pthread_join(progress.thread, NULL);
    progress.has_thread = false;
}

void progress_of_reading(uint64_t done, uint64_t total)
{
    STORE(progress.done, done);
    STORE(progress.total, total);
}

void progress_suspend(void)
{
    pthread_mutex_lock(&progress.lock);
    erase();
    progress.is_suspended = true;
    pthread_mutex_unlock(&progress.lock);
}

void progress_resume(void)
{
    pthread_mutex_lock(&progress.lock);
    progress.is_suspended = false;
    delay();
    pthread_mutex_unlock(&progress.lock);
}

void progress_watch_pipe(int fd, void (*stop)(void))
{
    pthread_mutex_lock(&progress.lock);
    progress.pipe = fd;
    progress.pipe_was_closed = false;
    progress.stop = stop;
    pthread_mutex_unlock(&progress.lock);
    if (fd >= 0 && progress.is_reading)
        start_thread();
}
