/* The functions of <ftrail/control.h>. Each does its work under recovery_run(). */
#include "base/io.h"
#include "control/access.h"
#include "library/recovery.h"

#include <errno.h>
#include <ftrail/control.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

struct library_call {
    const char *trail;
    const char *file;
    const char *written;
    enum write_mode mode;
    char *read;
    struct error error;
};

static __thread char last_error[sizeof(struct error){0}.text];

/* Keeps the words of a failure for ftrail_last_error(). A lack of memory may have posed as another failure.
 */
static int fail(long result, bool lacked_memory, const struct error *error)
{
    if (lacked_memory) {
        stpcpy(last_error, "out of memory");
        return -ENOMEM;
    }
    snprintf(last_error, sizeof last_error, "%.900s%s%s", error->text, error->reason ? ": " : "",
             error->reason ? error->reason : "");
    return (int)result;
}

static long take_text(struct library_call *call, FILE *spool)
{
    off_t size = fflush(spool) == 0 && !ferror(spool) ? lseek(fileno(spool), 0, SEEK_END) : -1;
    AUTO_FREE char *bytes = size < 0 ? NULL : allocate_zeroed((size_t)size + 1, 1);
    if (!bytes || read_all_at(fileno(spool), 0, (size_t)size, bytes) < 0)
        return FAIL(&call->error, ENOMEM, "there is no memory for the text of %s", call->file);
    call->read = bytes;
    bytes = NULL;
    return size;
}

/* The text goes through a file, since that of `trace` is written to a descriptor. */
static long read_whole(struct library_call *call, struct live_trail *live)
{
    FILE *spool = open_spool(false);
    if (!spool)
        return FAIL(&call->error, errno, "cannot make a file in memory: %s", strerror(errno));
    long result = access_read(live, call->file, false, spool, &call->error);
    if (result == 0)
        result = take_text(call, spool);
    fclose(spool);
    return result;
}

static long get(void *context)
{
    struct library_call *call = context;
    struct live_trail live;
    long result = live_open(&live, live_chosen_name(call->trail), &call->error);
    if (result < 0)
        return result;
    result = read_whole(call, &live);
    live_close(&live);
    return result;
}

EXPORTED ssize_t ftrail_get(const char *trail, const char *file, char **text)
{
    struct library_call call = {.trail = trail, .file = file};
    bool lacked_memory;
    long result = recovery_run(get, &call, &lacked_memory);
    /* After a refusal no allocation succeeds, so a text that was allocated is complete. */
    *text = call.read;
    return result < 0 ? fail(result, lacked_memory, &call.error) : result;
}

static long set(void *context)
{
    struct library_call *call = context;
    struct live_trail live;
    bool created;
    int result = access_open_or_create(&live, live_chosen_name(call->trail), NULL, &created, &call->error);
    if (result < 0)
        return result;
    result = access_write(&live, &(struct writing){call->file, span_of(call->written), .mode = call->mode},
                          &call->error);
    live_close(&live);
    return result;
}

EXPORTED int ftrail_set(const char *trail, const char *file, const char *text, unsigned flags)
{
    struct library_call call = {trail, file, text,
                                .mode = flags & FTRAIL_APPEND ? WRITE_APPEND : WRITE_REPLACE};
    bool lacked_memory = false;
    long result = flags & ~FTRAIL_APPEND
                      ? FAIL(&call.error, EINVAL, "ftrail_set() does not know the flags %#x", flags)
                      : recovery_run(set, &call, &lacked_memory);
    return result < 0 ? fail(result, lacked_memory, &call.error) : 0;
}

EXPORTED const char *ftrail_last_error(void)
{
    return last_error;
}
