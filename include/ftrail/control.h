/*
 * Reads and writes a live trail's control files, as `ftrail get` and `ftrail set` do. Link with the package
 * ftrail-control. Any thread may call these, but no signal handler. They neither print nor end the process.
 *
 * `trail` is a name; NULL means $FTRAIL_NAME, or else "default". `file` is a path such as
 * "events/shop/enable". A failure returns the negative of the errno that the mounted file would give.
 *
 * When memory runs out, a call releases all that it holds and returns -ENOMEM. The exception is a call that
 * reads debug information, for a probe or for funcgraph-retval: libdw crashes if certain allocations of its
 * own fail.
 */
#ifndef FTRAIL_CONTROL_H
#define FTRAIL_CONTROL_H

#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Stores the file's text, or a directory's names, in *text, with a NUL after it, and returns its size. The
 * caller frees it. A pipe gives what it has now, and does not wait.
 */
ssize_t ftrail_get(const char *trail, const char *file, char **text);

/* As ">>" rather than ">". */
#define FTRAIL_APPEND 1U

/*
 * Makes the trail if there is none. Returns 0 once the write is in force in every process. -EINPROGRESS means
 * that it is stored, but that a process has not applied it, or that hwlat or the source of the system's
 * events does not run; the same write can be repeated. After -ENOMEM the write is either stored whole or
 * not at all, and can be repeated too. Any other failure has changed nothing.
 */
int ftrail_set(const char *trail, const char *file, const char *text, unsigned flags);

/* A sentence on this thread's last failure. It lasts until its next one. */
const char *ftrail_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
