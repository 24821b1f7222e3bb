#include "fuse/server.h"

#include "control/files/pipe.h"
#include "fuse/operations.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TRAIL_CHECK_MS 500

/* libfuse gives its log function no context. This is read only by server_create(), before there are threads.
 */
static char last_fuse_message[256];

static PRINTF_LIKE(2, 0) void keep_fuse_message(enum fuse_log_level level, const char *format,
                                                va_list arguments)
{
    (void)level;
    vsnprintf(last_fuse_message, sizeof last_fuse_message, format, arguments);
    last_fuse_message[strcspn(last_fuse_message, "\n")] = '\0';
}

static void negotiate(void *server, struct fuse_conn_info *connection)
{
    (void)server;
    /* A splice goes through the page cache, and reading ahead would take records that nobody asked for. */
    connection->max_readahead = 0;
    connection->want &= ~(unsigned)(FUSE_CAP_ASYNC_READ | FUSE_CAP_ASYNC_DIO | FUSE_CAP_AUTO_INVAL_DATA |
                                    FUSE_CAP_SPLICE_READ);
}

static int check_place(const char *directory, struct error *error)
{
    struct stat status;
    if (stat(directory, &status) < 0)
        return FAIL(error, errno, "cannot mount on %s: %s; %s", directory, strerror(errno),
                    errno == ENOTCONN ? "an earlier mount has died there, which 'fusermount3 -u' removes"
                                      : "make the directory first");
    if (!S_ISDIR(status.st_mode))
        return FAIL(error, ENOTDIR, "cannot mount on %s: it is not a directory", directory);
    if (access("/dev/fuse", R_OK | W_OK) < 0)
        return FAIL(error, errno,
                    "cannot use /dev/fuse: %s; %s, or use 'ftrail get' and 'ftrail set', which need no mount",
                    strerror(errno),
                    errno == ENOENT ? "load the module fuse or give the container that device"
                                    : "ask for access to it");
    return 0;
}

int server_create(struct live_trail *live, const char *directory, bool as_tracefs, struct server **created,
                  struct error *error)
{
    int result = check_place(directory, error);
    if (result < 0)
        return result;
    struct server *server = allocate_zeroed(1, sizeof *server);
    server->live = live;
    live->is_mount = true;
    tree_init(server);
    struct fuse_lowlevel_ops operations = {.init = negotiate};
    tree_add_operations(&operations);
    open_files_add_operations(&operations);
    AUTO_FREE char *options = as_tracefs ? string_copy("fsname=tracefs,subtype=tracefs")
                                         : string_format("fsname=%s,subtype=ftrail", live->name);
    char *words[] = {"ftrail", "-o", options};
    struct fuse_args arguments = FUSE_ARGS_INIT(COUNT_OF(words), words);
    fuse_set_log_func(keep_fuse_message);
    server->session = fuse_session_new(&arguments, &operations, sizeof operations, server);
    fuse_opt_free_args(&arguments);
    /* The path must be absolute, since the unmount goes by name, and the working directory may have changed
     * by then. */
    AUTO_FREE char *whole = realpath(directory, NULL);
    if (server->session && whole && fuse_session_mount(server->session, whole) == 0) {
        /* A read must not block: the kernel withdraws the request of a caller that is killed, even after
         * poll() has reported it. */
        int fd = fuse_session_fd(server->session);
        fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
        *created = server;
        return 0;
    }
    server_destroy(server);
    return FAIL(error, EPERM,
                "cannot mount on %s%s%s; an ordinary user needs fusermount3 (package fuse3) and must own the "
                "directory. "
                "'ftrail shell', 'get' and 'set' need neither",
                directory, *last_fuse_message ? ": " : "", last_fuse_message);
}

bool server_run(struct server *server, int wake_fd)
{
    struct fuse_buf buffer = {0};
    struct pollfd inputs[] = {{fuse_session_fd(server->session), POLLIN, 0}, {wake_fd, POLLIN, 0}};
    uint64_t next_notification = 0;
    while (!inputs[1].revents && !fuse_session_exited(server->session) && !live_is_removed(server->live)) {
        if (poll(inputs, COUNT_OF(inputs),
                 server->polled.count ? (int)(PIPE_POLL_NS / NS_PER_MS) : TRAIL_CHECK_MS) > 0 &&
            inputs[0].revents) {
            int size = fuse_session_receive_buf(server->session, &buffer);
            if (size > 0)
                fuse_session_process_buf(server->session, &buffer);
            else if (size != -EINTR && size != -EAGAIN)
                break;
        }
        if (server->polled.count && clock_ns(CLOCK_MONOTONIC) >= next_notification) {
            open_files_notify(server);
            next_notification = clock_ns(CLOCK_MONOTONIC) + PIPE_POLL_NS / 2;
        }
    }
    free(buffer.mem);
    return inputs[1].revents != 0;
}

/* Threads may still be waiting on pipes, so the session is left for the process's end to free. */
void server_destroy(struct server *server)
{
    if (server->session)
        fuse_session_unmount(server->session);
    name_table_deinit(&server->paths);
    free(server->polled.items);
    free(server);
}
