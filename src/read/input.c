#include "read/input.h"

#include "base/io.h"
#include "format/import/text.h"
#include "format/import/trace_dat.h"
#include "read/trail_file.h"
#include "read/unpacking.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <zlib.h>

#define START_BYTES 16
/* A gzip file ends with its unpacked size, modulo 4 GB. */
#define GZIP_SIZE_BYTES 4

enum input_kind {
    INPUT_TRAIL,
    INPUT_TRACE_DAT,
    INPUT_TEXT,
};

/*
 * Reads an input through zlib, which passes on unchanged any input that is not gzip; or else unpacks what
 * another such stream gives.
 */
struct input_stream {
    struct byte_source source;
    gzFile file;
    struct unpacker *unpacker; /* in place of `file` */
    const char *packer;        /* NULL if the input is not compressed */
    char start[START_BYTES];
    size_t start_left;
    uint64_t total;
    bool is_limited;
    bool is_cut;
};

static progress_callback *report_progress;

void input_report_progress(progress_callback *progress)
{
    report_progress = progress;
}

/* zlib's messages have the form "FILE: REASON". */
static const char *without_file_name(const char *message)
{
    const char *colon = strrchr(message, ':');
    return colon ? colon + strlen(": ") : message;
}

static ssize_t read_file(struct input_stream *stream, void *bytes, size_t size, struct error *error)
{
    int got = gzread(stream->file, bytes, (unsigned)size);
    int code = Z_OK;
    const char *reason = gzerror(stream->file, &code);
    stream->is_cut |= code == Z_BUF_ERROR;
    if (got < 0 && code != Z_BUF_ERROR)
        return FAIL(error, EIO, "it cannot be read: %s",
                    code == Z_ERRNO ? strerror(errno) : without_file_name(reason));
    return got > 0 ? got : 0;
}

static ssize_t read_stream(struct byte_source *source, void *bytes, size_t size, struct error *error)
{
    struct input_stream *stream = (struct input_stream *)source;
    size_t early = stream->start_left;
    memcpy(bytes, stream->start, early);
    stream->start_left = 0;
    ssize_t got = stream->unpacker
                      ? unpacker_read(stream->unpacker, (char *)bytes + early, size - early, error)
                      : read_file(stream, (char *)bytes + early, size - early, error);
    if (got < 0)
        return got;
    stream->is_cut |= stream->unpacker && unpacker_is_cut(stream->unpacker);
    stream->total += (uint64_t)got;
    if (report_progress)
        report_progress(stream->total, 0);
    return stream->is_limited && stream->total > INPUT_MAX_BYTES ? refuse_input_size(error)
                                                                 : (ssize_t)early + got;
}

static enum input_kind kind_of(const char start[START_BYTES])
{
    struct span text = {start, START_BYTES};
    if (span_starts_with(text, FILE_MAGIC))
        return INPUT_TRAIL;
    return span_starts_with(text, TRACE_DAT_MAGIC) ? INPUT_TRACE_DAT : INPUT_TEXT;
}

static int refuse_scratch(int failure, struct error *error)
{
    return FAIL(error, -failure, "it cannot be copied: %s; set TMPDIR to a directory with room",
                strerror(-failure));
}

/* Copies the input to a file, since a .trail file and a trace.dat are both read by seeking. */
static int copy_stream(struct input_stream *stream, int fd, struct error *error)
{
    char bytes[64 * KB];
    ssize_t got;
    while ((got = read_stream(&stream->source, bytes, sizeof bytes, error)) > 0) {
        int result = write_all(fd, bytes, (size_t)got);
        if (result < 0)
            return refuse_scratch(result, error);
    }
    return (int)got;
}

static int save_log(struct log *log, int result, const char *name, int fd, struct error *error)
{
    if (result == 0 && (result = log_lay_out(log, error)) == 0 && (result = log_save(log, name, fd)) < 0)
        refuse_scratch(result, error);
    log_deinit(log);
    return result;
}

/* libtracecmd can crash on a damaged file, so it runs in a child process, whose death is only an error. */
static int convert_trace_dat(int from, const char *name, int to, struct error *error)
{
    struct error *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = shared == MAP_FAILED || lseek(from, 0, SEEK_SET) < 0 ? -1 : fork();
    if (child == 0) {
        struct log log = {0};
        dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
        dup2(STDOUT_FILENO, STDERR_FILENO);
        _exit(save_log(&log, trace_dat_import(&log, from, shared), name, to, shared) < 0);
    }
    int status = 0;
    int result = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        result = FAIL(error, errno, "no process can be started to read it: %s", strerror(errno));
    else if (status)
        result = FAIL(error, EINVAL, "%s", shared->text[0] ? shared->text : "it is a damaged trace.dat");
    if (shared != MAP_FAILED)
        munmap(shared, sizeof *shared);
    return result;
}

static int read_start(struct input_stream *stream, struct error *error)
{
    ssize_t got = read_stream(&stream->source, stream->start, sizeof stream->start, error);
    stream->start_left = got < 0 ? 0 : (size_t)got;
    return got < 0 ? (int)got : 0;
}

/* Its start has been read. */
static int convert_stream(struct input_stream *stream, const char *name, int to, struct error *error)
{
    const char *inner_packer = packer_of((struct span){stream->start, stream->start_left});
    if (inner_packer)
        return FAIL(error, EINVAL, "it is compressed with %s, and before that with %s; unpack it first",
                    stream->packer, inner_packer);
    if (stream->is_cut && stream->start_left < START_BYTES)
        return FAIL(error, EINVAL, "the %s file is cut short, and too little of it is left", stream->packer);
    enum input_kind kind = kind_of(stream->start);
    stream->is_limited = kind == INPUT_TEXT || stream->packer;
    if (kind == INPUT_TRAIL)
        return copy_stream(stream, to, error);
    if (kind == INPUT_TRACE_DAT) {
        AUTO_CLOSE int copy = open_scratch_file();
        int result = copy < 0 ? refuse_scratch(copy, error) : copy_stream(stream, copy, error);
        return result < 0 ? result : convert_trace_dat(copy, name, to, error);
    }
    struct log log = {0};
    int result = text_import(&log, &stream->source, error);
    AUTO_FREE char *container = stream->is_cut ? string_format("the %s file", stream->packer) : NULL;
    if (container)
        log_note_cut(&log, container);
    return save_log(&log, result, name, to, error);
}

static int unpack_and_convert(struct input_stream *stream, const char *name, int to, struct error *error)
{
    int result = read_start(stream, error);
    if (result < 0)
        return result;
    stream->packer = gzdirect(stream->file) ? NULL : "gzip";
    struct input_stream unpacked = {.source.read = read_stream,
                                    .packer = packer_of((struct span){stream->start, stream->start_left})};
    if (stream->packer || !unpacked.packer)
        return convert_stream(stream, name, to, error);
    stream->is_limited = true;
    if ((result = unpacker_create(unpacked.packer, &stream->source, &unpacked.unpacker, error)) == 0 &&
        (result = read_start(&unpacked, error)) == 0)
        result = convert_stream(&unpacked, name, to, error);
    unpacker_destroy(unpacked.unpacker);
    return result;
}

/*
 * The last bytes of a gzip file give its unpacked size, but in a cut file they are arbitrary. So a size over
 * the limit is confirmed by unpacking, which is quick compared with parsing.
 */
static bool unpacks_beyond_limit(int fd, uint64_t size)
{
    uint32_t claimed = 0;
    read_all_at(fd, size - GZIP_SIZE_BYTES, GZIP_SIZE_BYTES, &claimed);
    if (claimed <= INPUT_MAX_BYTES)
        return false;
    gzFile file = gzdopen(dup(fd), "r");
    bool is_beyond = file && gzseek(file, INPUT_MAX_BYTES, SEEK_SET) >= 0 && gzgetc(file) >= 0;
    gzclose(file);
    lseek(fd, 0, SEEK_SET);
    return is_beyond;
}

static int convert(int fd, const char start[START_BYTES], const struct stat *status, const char *name, int to,
                   struct error *error)
{
    if (kind_of(start) == INPUT_TRACE_DAT)
        return convert_trace_dat(fd, name, to, error);
    bool is_packed = span_starts_with((struct span){start, START_BYTES}, "\x1f\x8b");
    if ((uint64_t)status->st_size > INPUT_MAX_BYTES ||
        (is_packed && unpacks_beyond_limit(fd, (uint64_t)status->st_size)))
        return refuse_input_size(error);
    struct input_stream stream = {.source.read = read_stream, .file = gzdopen(dup(fd), "r")};
    if (!stream.file)
        return FAIL(error, ENOMEM, "out of memory");
    int result = unpack_and_convert(&stream, name, to, error);
    gzclose(stream.file);
    return result;
}

int input_open(struct trace *trace, const char *path, struct error *error)
{
    bool is_stdin = strcmp(path, "-") == 0;
    const char *name = is_stdin ? "standard input" : path;
    AUTO_CLOSE int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return FAIL(error, errno, "cannot open %s: %s%s", name, strerror(errno),
                    errno == ENOENT ? "; 'ftrail record PROGRAM' makes a trail" : "");
    char start[START_BYTES] = "";
    if (S_ISREG(status.st_mode) && status.st_size)
        read_all_at(fd, 0, min_u64(sizeof start, (uint64_t)status.st_size), start);
    if (kind_of(start) == INPUT_TRAIL)
        return trace_open_fd(trace, dup(fd), name, error);

    struct error cause;
    AUTO_CLOSE int converted = open_scratch_file();
    int result = converted < 0 ? refuse_scratch(converted, &cause)
                               : convert(fd, start, &status, name, converted, &cause);
    if (result < 0)
        return FAIL(error, -result, "cannot read %s as a trace: %.800s", name, cause.text);
    return trace_open_fd(trace, dup(converted), name, error);
}
