/* Joining a live trail, and switching its recording. */
#ifndef FTRAIL_SWITCHES_H
#define FTRAIL_SWITCHES_H

#include <ftrail/macros.h>

#ifdef FTRAIL_DISABLE

#include <errno.h>

FTRAIL_INLINE int ftrail_join(const char *name FTRAIL_UNUSED)
{
    return -ENOSYS;
}

#define ftrail_switch(on) (void)(on)
#define ftrail_is_on() 0
#define ftrail_snapshot() (void)0

#else

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Joins the live trail `name`, or "default" if that is NULL. Call it before the program starts threads, or
 * its functions cannot be traced. Returns 0, or -ENOENT (no such trail), -EINVAL (a bad name), -EALREADY (the
 * process is in a trail), -EPERM, -EPROTO or -ENOMEM.
 */
int ftrail_join(const char *name);

void ftrail_switch(int on);
int ftrail_is_on(void);
void ftrail_snapshot(void);

#ifdef __cplusplus
}
#endif

#endif

/* These are the file tracing_on, for the whole trail. Outside one they do nothing. Safe in a signal handler.
 */

FTRAIL_INLINE void tracing_on(void)
{
    ftrail_switch(1);
}

FTRAIL_INLINE void tracing_off(void)
{
    ftrail_switch(0);
}

FTRAIL_INLINE int tracing_is_on(void)
{
    return ftrail_is_on();
}

/* Writing 1 to the file snapshot, but it cannot allocate: without a snapshot buffer, the call is only
 * counted. */
FTRAIL_INLINE void tracing_snapshot(void)
{
    ftrail_snapshot();
}

#endif
