/*
 * libdebuginfod brings some thirty libraries with it, takes its settings from the environment, and blocks. So
 * it is loaded only when it is needed, in a child process. The parent stays free to say what it is waiting
 * for.
 */
#include "elf/debug/server.h"

#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define CLIENT_LIBRARY "libdebuginfod.so.1"
#define POLL_MS 100
#define SILENT_POLLS 5
/* Some versions report "not found" if one server says so and another times out. */
#define POLLS_OF_A_SLOW_MISS(timeout_s) ((timeout_s)*900 / POLL_MS)

/* The child writes it. The parent shows the sizes meanwhile, and reads the rest once the child has ended. */
struct download {
    uint64_t bytes;
    uint64_t total;
    int result;
    char path[PATH_MAX];
};

static struct download *download_of_child;

bool debug_server_is_set(void)
{
    const char *urls = getenv(SERVERS_VARIABLE);
    return urls && urls[strspn(urls, BLANKS)];
}

/* Until a server has answered, `done` counts the library's own rounds, and `total` is not above 0. */
static int note_progress(debuginfod_client *client, long done, long total)
{
    (void)client;
    if (total > 0 && done >= 0) {
        STORE(download_of_child->bytes, (uint64_t)done);
        STORE(download_of_child->total, (uint64_t)total);
    }
    return 0;
}

static void configure(const struct debug_server *server)
{
    char timeout[16];
    snprintf(timeout, sizeof timeout, "%u", server->timeout_s);
    setenv("DEBUGINFOD_TIMEOUT", timeout, false);
    setenv("DEBUGINFOD_RETRY_LIMIT", "0", false);
    /* With a list that is blank, and not empty, the library still looks in its cache. */
    if (server->has_failed)
        setenv(SERVERS_VARIABLE, " ", true);
}

static int fetch_in_child(const struct build_id *id, struct download *download)
{
    void *library = dlopen(CLIENT_LIBRARY, RTLD_LAZY);
    if (!library)
        return -ELIBACC;
    __typeof__(debuginfod_begin) *begin = dlsym(library, "debuginfod_begin");
    __typeof__(debuginfod_set_progressfn) *set_progress = dlsym(library, "debuginfod_set_progressfn");
    __typeof__(debuginfod_find_debuginfo) *find = dlsym(library, "debuginfod_find_debuginfo");
    debuginfod_client *client = begin && set_progress && find ? begin() : NULL;
    if (!client)
        return -ELIBACC;
    download_of_child = download;
    set_progress(client, note_progress);
    AUTO_FREE char *path = NULL;
    int fd = find(client, (const unsigned char *)id->digits, 0, &path);
    if (fd >= 0)
        snprintf(download->path, sizeof download->path, "%s", path);
    return fd < 0 ? fd : 0;
}

/* Waits until the child has closed the other end of `ending`. Returns how many polls that took. */
static unsigned wait_for_child(const struct debug_server *server, int ending, const struct download *download,
                               const char *subject)
{
    unsigned polls = 0;
    for (int ready; (ready = poll(&(struct pollfd){ending, POLLIN, 0}, 1, POLL_MS)) <= 0;) {
        if (ready < 0 && errno != EINTR)
            break;
        if (++polls == SILENT_POLLS) {
            AUTO_FREE char *sentence =
                string_format("waiting for " SERVERS_VARIABLE " to send the debug file of %s", subject);
            server->say(sentence);
        }
        if (polls >= SILENT_POLLS && LOAD(download->total))
            server->show_download(LOAD(download->bytes), LOAD(download->total));
    }
    if (polls >= SILENT_POLLS)
        server->show_download(0, 0);
    return polls;
}

static int run_child(const struct debug_server *server, const struct build_id *id, const char *subject,
                     struct download *download)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    AUTO_CLOSE int ending = ends[0];
    download->result = -EINTR;
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        /* The parent's handlers would tidy up after the parent. */
        signal(SIGINT, SIG_DFL);
        signal(SIGTERM, SIG_DFL);
        signal(SIGHUP, SIG_DFL);
        configure(server);
        download->result = fetch_in_child(id, download);
        _exit(0);
    }
    int failure = errno;
    close(ends[1]);
    if (child < 0)
        return -failure;
    unsigned polls = wait_for_child(server, ending, download, subject);
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return download->result == -ENOENT && polls >= POLLS_OF_A_SLOW_MISS(server->timeout_s) ? -ETIME
                                                                                           : download->result;
}

static const char *failure_text(int failure)
{
    if (failure == -ELIBACC)
        return CLIENT_LIBRARY " is not installed";
    if (failure == -ETIME)
        return "a server was too slow to answer (DEBUGINFOD_TIMEOUT gives it more seconds)";
    return failure == -EINTR ? "the download was interrupted" : strerror(-failure);
}

bool debug_server_fetch(struct debug_server *server, const struct build_id *id, const char *module,
                        char path[PATH_MAX])
{
    if (!debug_server_is_set())
        return false;
    struct download *download =
        mmap(NULL, sizeof *download, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (download == MAP_FAILED)
        memory_exhausted();
    /* The URLs themselves are never shown, since they may hold passwords. */
    AUTO_FREE char *subject = string_format("%s (build id %s)", module, id->digits);
    int result = run_child(server, id, subject, download);
    memcpy(path, download->path, PATH_MAX);
    munmap(download, sizeof *download);
    if (result < 0 && result != -ENOENT && !server->has_failed) {
        AUTO_FREE char *sentence = string_format("cannot get the debug file of %s from " SERVERS_VARIABLE
                                                 ": %s; going on without it",
                                                 subject, failure_text(result));
        server->say(sentence);
        server->has_failed = true;
    }
    return result == 0;
}
