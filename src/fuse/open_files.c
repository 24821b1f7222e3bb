/* The FUSE operations on open files: opening, reading, writing and polling. */
#include "base/io.h"
#include "control/files/hist_watch.h"
#include "control/files/pipe.h"
#include "fuse/operations.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>

/* A buffered writer ends its writes at multiples of this, wherever that falls in a word. */
#define BUFFER_UNIT 1024

struct open_file {
    const char *path;
    unsigned flags;          /* enum file_flag */
    struct live_trail claim; /* keeps an instance from being removed; its fd is -1 in the top one */

    FILE *text; /* made by the first read */
    bool was_read;

    bool truncates; /* it was opened with ">", and no write has been accepted yet */
    bool was_written;
    char *unfinished; /* the start of a word that the next write may finish */

    pthread_mutex_t lock; /* guards `text` and the state of `pipe`, which a read's own thread may use */
    struct pipe *pipe;
    struct hist_watch *watch;
    struct fuse_pollhandle *poller;
};

static struct open_file *file_of(const struct fuse_file_info *info)
{
    return (struct open_file *)info->fh;
}

static void end_closing(struct server *server, const struct open_file *file)
{
    if (server->closing == file) {
        server->closing = NULL;
        live_note_closing(server->live, false);
    }
}

static bool clears_when_released(const struct open_file *file)
{
    return (file->flags & FILE_IS_LIST) && file->truncates && !file->was_written;
}

/* A write that some process does not follow fails, but has been stored. */
static bool was_stored(int result)
{
    return result == 0 || result == -EINPROGRESS;
}

static int submit(fuse_req_t request, struct open_file *file, struct span text)
{
    struct error error;
    struct writing writing = {file->path, text, file->truncates ? WRITE_REPLACE : WRITE_APPEND,
                              (uint32_t)fuse_req_ctx(request)->pid, NULL};
    int result = access_write(server_of(request)->live, &writing, &error);
    file->truncates &= !was_stored(result);
    file->was_written = true;
    end_closing(server_of(request), file);
    return result;
}

static void stop_polling(struct server *server, struct open_file *file)
{
    if (!file->poller)
        return;
    fuse_pollhandle_destroy(file->poller);
    file->poller = NULL;
    for (size_t i = 0; i < server->polled.count; i++)
        if (server->polled.items[i] == file)
            server->polled.items[i] = server->polled.items[--server->polled.count];
}

static void destroy(struct server *server, struct open_file *file)
{
    stop_polling(server, file);
    /* A reading thread that has sent its reply may not have released `lock` yet. */
    pthread_mutex_lock(&file->lock);
    pthread_mutex_unlock(&file->lock);
    if (file->pipe)
        pipe_close(file->pipe);
    if (file->watch)
        hist_watch_destroy(file->watch);
    if (file->text)
        fclose(file->text);
    live_close(&file->claim);
    end_closing(server, file);
    free(file->unfinished);
    free(file);
}

static int prepare(fuse_req_t request, struct open_file *file, int flags)
{
    struct live_trail *live = server_of(request)->live;
    struct control control;
    struct place place;
    struct error error;
    int result = access_resolve(&control, live, file->path, &place, &error);
    if (result < 0)
        return result;
    file->flags = place.file->flags;
    if ((file->flags & FILE_IS_PIPE) && (flags & O_ACCMODE) == O_RDONLY)
        result = pipe_open(&control, place, &file->pipe, &error);
    else if (control.instance->index != TOP_INSTANCE &&
             (result = live_reopen(&file->claim, live, &error)) == 0)
        live_claim(&file->claim, control.instance->index, CLAIM_OPEN, ALL_CPUS);
    if (file->flags & FILE_IS_HIST)
        file->watch = hist_watch_create(&control, place);
    control_deinit(&control);
    file->truncates = (flags & O_TRUNC) && (flags & O_ACCMODE) != O_RDONLY;
    return result == 0 && file->truncates && (file->flags & FILE_CLEARS) ? submit(request, file, span_of(""))
                                                                         : result;
}

static void open_file(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
    struct open_file *file = allocate_zeroed(1, sizeof *file);
    *file = (struct open_file){
        .path = path_of_inode(request, inode), .claim.fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    int result = prepare(request, file, info->flags);
    info->fh = (uintptr_t)file;
    info->direct_io = true;
    info->nonseekable = file->pipe != NULL;
    struct server *server = server_of(request);
    if (result < 0)
        fuse_reply_err(request, -result);
    if (result < 0 || fuse_reply_open(request, info) < 0)
        destroy(server, file);
}

/* Writes what was held back, and as much of `text` as surely consists of whole words. The rest is held back.
 */
static int write_words(fuse_req_t request, struct open_file *file, struct span text)
{
    AUTO_FREE char *held = file->unfinished;
    size_t held_bytes = held ? strlen(held) : 0;
    AUTO_FREE char *joined = allocate_zeroed(held_bytes + text.length + 1, 1);
    memcpy(mempcpy(joined, held ? held : "", held_bytes), text.start, text.length);
    struct span whole = {joined, held_bytes + text.length};
    file->unfinished = NULL;
    if (text.length && text.length % BUFFER_UNIT == 0) {
        const char *last = strrchr(joined, '\n') ? strrchr(joined, '\n') : strrchr(joined, ' ');
        whole.length = last ? (size_t)(last + 1 - joined) : whole.length;
    }
    int result = submit(request, file, whole);
    if (was_stored(result) && joined[whole.length])
        file->unfinished = string_copy(joined + whole.length);
    return result;
}

static void write_file(fuse_req_t request, fuse_ino_t inode, const char *bytes, size_t size, off_t offset,
                       struct fuse_file_info *info)
{
    (void)inode, (void)offset;
    struct open_file *file = file_of(info);
    int result =
        (file->flags & FILE_IS_LIST ? write_words : submit)(request, file, (struct span){bytes, size});
    if (result < 0)
        fuse_reply_err(request, -result);
    else
        fuse_reply_write(request, size);
}

/* Every close() comes here, even a shell's close of a duplicate before it writes. Only the last is followed
 * by a release. */
static void flush_file(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
    (void)inode;
    struct open_file *file = file_of(info);
    int result = file->unfinished ? write_words(request, file, span_of("")) : 0;
    if (clears_when_released(file) || file->pipe || file->claim.fd >= 0) {
        server_of(request)->closing = file;
        live_note_closing(server_of(request)->live, true);
    }
    fuse_reply_err(request, -result);
}

static void release_file(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
    (void)inode;
    struct open_file *file = file_of(info);
    if (clears_when_released(file))
        submit(request, file, span_of(""));
    destroy(server_of(request), file);
    fuse_reply_err(request, 0);
}

struct read_request {
    fuse_req_t request;
    struct open_file *file;
    size_t size;
    off_t offset;
    bool waits;
    struct live_trail own; /* a thread that makes a text needs a mapping of its own */
};

/* Returns whether it has replied. It has not if the reader waits and the pipe is empty. */
static bool answer_from_pipe(const struct read_request *read)
{
    AUTO_FREE char *bytes = allocate_zeroed(read->size, 1);
    pthread_mutex_lock(&read->file->lock);
    ssize_t size =
        fuse_req_interrupted(read->request) ? -EINTR : pipe_read(read->file->pipe, bytes, read->size);
    bool answers = size != -EAGAIN || !read->waits;
    if (size >= 0)
        fuse_reply_buf(read->request, bytes, (size_t)size);
    else if (answers)
        fuse_reply_err(read->request, (int)-size);
    pthread_mutex_unlock(&read->file->lock);
    return answers;
}

static void *wait_on_pipe(void *read)
{
    do
        nanosleep(&(struct timespec){.tv_nsec = PIPE_POLL_NS}, NULL);
    while (!answer_from_pipe(read));
    free(read);
    return NULL;
}

static int make_text(struct live_trail *live, struct open_file *file)
{
    if (file->text)
        fclose(file->text);
    file->text = open_spool(file->flags & FILE_IS_SLOW);
    if (!file->text)
        return -errno;
    struct error error;
    int result =
        file->flags & FILE_IS_PIPE ? -EINVAL : access_read(live, file->path, false, file->text, &error);
    return result == 0 && fflush(file->text) != 0 ? -errno : result;
}

/* With `live`, the text is made anew. Without it, the text of an earlier read is used. */
static void answer_from_text(const struct read_request *read, struct live_trail *live)
{
    AUTO_FREE char *bytes = allocate_zeroed(read->size, 1);
    pthread_mutex_lock(&read->file->lock);
    int result = live ? make_text(live, read->file) : 0;
    if (result == 0 && !read->file->text)
        result = -EIO;
    ssize_t got = result < 0 ? -1 : pread(fileno(read->file->text), bytes, read->size, read->offset);
    if (got < 0)
        fuse_reply_err(read->request, result < 0 ? -result : errno);
    else
        fuse_reply_buf(read->request, bytes, (size_t)got);
    pthread_mutex_unlock(&read->file->lock);
}

static void *make_slow_text(void *context)
{
    AUTO_FREE struct read_request *read = context;
    answer_from_text(read, &read->own);
    live_close(&read->own);
    return NULL;
}

static void hand_over(struct read_request *read, void *(*answer)(void *))
{
    pthread_t thread;
    void *copy = memcpy(allocate_zeroed(1, sizeof *read), read, sizeof *read);
    if (pthread_create(&thread, NULL, answer, copy) == 0) {
        pthread_detach(thread);
        return;
    }
    free(copy);
    live_close(&read->own);
    fuse_reply_err(read->request, ENOMEM);
}

static void read_file(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
                      struct fuse_file_info *info)
{
    (void)inode;
    struct open_file *file = file_of(info);
    struct live_trail *live = server_of(request)->live;
    struct read_request read = {request, file, size, offset, !(info->flags & O_NONBLOCK), .own.fd = -1};
    bool is_first = !offset || !file->was_read;
    file->was_read = true;
    if (is_first && file->watch)
        hist_watch_note_read(file->watch);
    struct error error;
    if (file->pipe) {
        if (!answer_from_pipe(&read))
            hand_over(&read, wait_on_pipe);
    } else if (is_first && (file->flags & FILE_IS_SLOW) && live_reopen(&read.own, live, &error) == 0) {
        hand_over(&read, make_slow_text);
    } else {
        answer_from_text(&read, is_first ? live : NULL);
    }
}

static bool is_readable(struct open_file *file)
{
    pthread_mutex_lock(&file->lock);
    bool readable = pipe_poll(file->pipe);
    pthread_mutex_unlock(&file->lock);
    return readable;
}

static void poll_file(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info,
                      struct fuse_pollhandle *poller)
{
    (void)inode;
    struct open_file *file = file_of(info);
    if (poller && (file->pipe || file->watch)) {
        stop_polling(server_of(request), file);
        file->poller = poller;
        ARRAY_PUSH(server_of(request)->polled, file);
    } else if (poller) {
        fuse_pollhandle_destroy(poller);
    }
    if (file->pipe)
        fuse_reply_poll(request, is_readable(file) ? POLLIN : 0);
    else if (file->watch)
        fuse_reply_poll(request, hist_watch_poll(file->watch));
    else
        fuse_reply_poll(request, POLLIN | POLLOUT);
}

void open_files_notify(struct server *server)
{
    for (size_t i = server->polled.count; i-- > 0;) {
        struct open_file *file = server->polled.items[i];
        if (file->watch ? hist_watch_has_news(file->watch) : is_readable(file)) {
            fuse_lowlevel_notify_poll(file->poller);
            stop_polling(server, file);
        }
    }
}

void open_files_add_operations(struct fuse_lowlevel_ops *operations)
{
    operations->open = open_file;
    operations->read = read_file;
    operations->write = write_file;
    operations->flush = flush_file;
    operations->release = release_file;
    operations->poll = poll_file;
}
