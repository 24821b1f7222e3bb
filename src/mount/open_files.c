/* Opening, reading, writing and polling. */
#include "base/io.h"
#include "control/pipe.h"
#include "mount/operations.h"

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

    bool truncates; /* it was opened with ">", and no write has been accepted yet */
    bool was_written;
    char *unfinished; /* the start of a word that the next write may finish */

    struct pipe *pipe;
    pthread_mutex_t pipe_lock;
    struct fuse_pollhandle *poller;
};

static struct open_file *file_of(const struct fuse_file_info *info)
{
    return (struct open_file *)info->fh;
}

static int submit(fuse_req_t request, struct open_file *file, struct span text)
{
    struct error error;
    struct writing writing = {file->path, text, file->truncates ? WRITE_REPLACE : WRITE_APPEND,
                              (uint32_t)fuse_req_ctx(request)->pid, NULL};
    int result = access_write(server_of(request)->live, &writing, &error);
    file->truncates &= result < 0;
    file->was_written = true;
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
    if (file->pipe) {
        /* A thread that has sent its reply may not have let go yet. */
        pthread_mutex_lock(&file->pipe_lock);
        pthread_mutex_unlock(&file->pipe_lock);
        pipe_close(file->pipe);
    }
    if (file->text)
        fclose(file->text);
    live_close(&file->claim);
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
    control_deinit(&control);
    file->truncates = (flags & O_TRUNC) && (flags & O_ACCMODE) != O_RDONLY;
    return result == 0 && file->truncates && (file->flags & FILE_CLEARS) ? submit(request, file, span_of(""))
                                                                         : result;
}

static void open_file(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
    struct open_file *file = allocate_zeroed(1, sizeof *file);
    *file = (struct open_file){.path = server_of(request)->paths.items[inode],
                               .claim.fd = -1,
                               .pipe_lock = PTHREAD_MUTEX_INITIALIZER};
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

/* Takes what was held back, and as much of `text` as is surely whole words. */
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
    if (result == 0 && joined[whole.length])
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

/* Every close comes here, also that of a shell's duplicate before the write. */
static void flush_file(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
    (void)inode;
    fuse_reply_err(request,
                   file_of(info)->unfinished ? -write_words(request, file_of(info), span_of("")) : 0);
}

static void release_file(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
    (void)inode;
    struct open_file *file = file_of(info);
    if ((file->flags & FILE_IS_LIST) && file->truncates && !file->was_written)
        submit(request, file, span_of(""));
    destroy(server_of(request), file);
    fuse_reply_err(request, 0);
}

struct pipe_request {
    fuse_req_t request;
    struct open_file *file;
    size_t size;
    bool waits;
};

/* False if it has not replied, because there is nothing yet. */
static bool answer_from_pipe(const struct pipe_request *read)
{
    AUTO_FREE char *bytes = allocate_zeroed(read->size, 1);
    pthread_mutex_lock(&read->file->pipe_lock);
    ssize_t size =
        fuse_req_interrupted(read->request) ? -EINTR : pipe_read(read->file->pipe, bytes, read->size);
    bool answers = size != -EAGAIN || !read->waits;
    if (size >= 0)
        fuse_reply_buf(read->request, bytes, (size_t)size);
    else if (answers)
        fuse_reply_err(read->request, (int)-size);
    pthread_mutex_unlock(&read->file->pipe_lock);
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

static void read_pipe(struct pipe_request read)
{
    if (answer_from_pipe(&read))
        return;
    pthread_t thread;
    void *copy = memcpy(allocate_zeroed(1, sizeof read), &read, sizeof read);
    if (pthread_create(&thread, NULL, wait_on_pipe, copy) == 0) {
        pthread_detach(thread);
        return;
    }
    free(copy);
    fuse_reply_err(read.request, ENOMEM);
}

static int make_text(struct live_trail *live, struct open_file *file)
{
    if (file->text)
        fclose(file->text);
    file->text = open_spool(file->flags & FILE_IS_LARGE);
    if (!file->text)
        return -errno;
    struct error error;
    int result =
        file->flags & FILE_IS_PIPE ? -EINVAL : access_read(live, file->path, false, file->text, &error);
    return result == 0 && fflush(file->text) != 0 ? -errno : result;
}

static void read_file(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
                      struct fuse_file_info *info)
{
    (void)inode;
    struct open_file *file = file_of(info);
    if (file->pipe) {
        read_pipe((struct pipe_request){request, file, size, !(info->flags & O_NONBLOCK)});
        return;
    }
    int result = !file->text || !offset ? make_text(server_of(request)->live, file) : 0;
    AUTO_FREE char *bytes = allocate_zeroed(size, 1);
    ssize_t got = result < 0 ? -1 : pread(fileno(file->text), bytes, size, offset);
    if (got < 0)
        fuse_reply_err(request, result < 0 ? -result : errno);
    else
        fuse_reply_buf(request, bytes, (size_t)got);
}

static bool is_readable(struct open_file *file)
{
    pthread_mutex_lock(&file->pipe_lock);
    bool readable = pipe_read(file->pipe, NULL, 0) != -EAGAIN;
    pthread_mutex_unlock(&file->pipe_lock);
    return readable;
}

static void poll_file(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info,
                      struct fuse_pollhandle *poller)
{
    (void)inode;
    struct open_file *file = file_of(info);
    if (poller && file->pipe) {
        stop_polling(server_of(request), file);
        file->poller = poller;
        ARRAY_PUSH(server_of(request)->polled, file);
    } else if (poller) {
        fuse_pollhandle_destroy(poller);
    }
    fuse_reply_poll(request, !file->pipe ? POLLIN | POLLOUT : is_readable(file) ? POLLIN : 0);
}

void open_files_notify(struct server *server)
{
    for (size_t i = server->polled.count; i-- > 0;) {
        struct open_file *file = server->polled.items[i];
        if (is_readable(file)) {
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
