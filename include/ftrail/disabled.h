/* With FTRAIL_DISABLE, these stand in for site.h and the runtime. Programs do not use this directly. */
#ifndef FTRAIL_DISABLED_H
#define FTRAIL_DISABLED_H

#include <ftrail/values.h>

#include <errno.h>

#define FTRAIL_IS_OPEN(gate) 0
#define FTRAIL_SITE(site, ...) (site) = FTRAIL_NULL
#define FTRAIL_DECLARE_SITE(...)
#define FTRAIL_USDT(gate, system, name, words, kinds) (void)(words)

FTRAIL_INLINE int ftrail_no_probes(const char *names FTRAIL_UNUSED, void (*function)(void) FTRAIL_UNUSED,
                                   void *data FTRAIL_UNUSED, int priority FTRAIL_UNUSED)
{
    return -ENOSYS;
}

FTRAIL_INLINE void ftrail_probes_leave(const unsigned *ticket FTRAIL_UNUSED)
{
}

#define ftrail_probe_add ftrail_no_probes
#define ftrail_probe_remove(names, function, data) ftrail_no_probes(names, function, data, 0)
#define ftrail_probes_enter() 0
#define ftrail_probes_synchronize() (void)0

FTRAIL_INLINE uint32_t ftrail_tail_add_string(struct ftrail_tail *tail FTRAIL_UNUSED,
                                              const char *text FTRAIL_UNUSED, size_t limit FTRAIL_UNUSED)
{
    return 0;
}

#define ftrail_tail_replace_string(tail, old, text, limit) ftrail_tail_add_string(tail, text, limit)

FTRAIL_INLINE uint32_t ftrail_tail_add_array(struct ftrail_tail *tail FTRAIL_UNUSED,
                                             size_t count FTRAIL_UNUSED, size_t item_size FTRAIL_UNUSED)
{
    return 0;
}

#endif
