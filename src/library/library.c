/* libftrail-control. */
#include "base/io.h"
#include "control/access.h"

#include <errno.h>
#include <ftrail/control.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

static __thread struct error last_error;

static int conclude(int result, const struct error *error)
{
    if (result < 0)
        error_format(&last_error, "%.900s%s%s", error->text, error->reason ? ": " : "",
                     error->reason ? error->reason : "");
    return result;
}

/* Through a file, since the text of `trace` is written to a descriptor. */
static ssize_t read_whole(struct live_trail *live, const char *file, char **text, struct error *error)
{
    FILE *spool = open_spool(false);
    if (!spool)
        return FAIL(error, errno, "cannot make a file in memory: %s", strerror(errno));
    ssize_t result = access_read(live, file, false, spool, error);
    off_t size = fflush(spool) == 0 ? lseek(fileno(spool), 0, SEEK_END) : -1;
    char *bytes = result == 0 && size >= 0 ? calloc((size_t)size + 1, 1) : NULL;
    if (bytes && read_all_at(fileno(spool), 0, (size_t)size, bytes) == 0) {
        *text = bytes;
        result = size;
    } else if (result == 0) {
        free(bytes);
        result = FAIL(error, ENOMEM, "there is no memory for the text of %s", file);
    }
    fclose(spool);
    return result;
}

EXPORTED ssize_t ftrail_get(const char *trail, const char *file, char **text)
{
    struct error error;
    struct live_trail live;
    *text = NULL;
    ssize_t result = live_open(&live, live_chosen_name(trail), &error);
    if (result == 0) {
        result = read_whole(&live, file, text, &error);
        live_close(&live);
    }
    return result < 0 ? conclude((int)result, &error) : result;
}

EXPORTED int ftrail_set(const char *trail, const char *file, const char *text, unsigned flags)
{
    struct error error;
    struct live_trail live;
    bool created;
    if (flags & ~FTRAIL_APPEND)
        return conclude(FAIL(&error, EINVAL, "ftrail_set() does not know the flags %#x", flags), &error);
    int result = access_open_or_create(&live, live_chosen_name(trail), NULL, &created, &error);
    if (result == 0) {
        result = access_write(&live,
                              &(struct writing){file, span_of(text),
                                                .mode = flags & FTRAIL_APPEND ? WRITE_APPEND : WRITE_REPLACE},
                              &error);
        live_close(&live);
    }
    return conclude(result, &error);
}

EXPORTED const char *ftrail_last_error(void)
{
    return last_error.text;
}
