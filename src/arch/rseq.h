/* The restartable sequence that appends a record to a CPU's ring. See arch/arch.h. */
#pragma once

#include "arch/cpu.h"
#include "arch/injection.h"

#include <sys/rseq.h>

struct append {
    uint64_t *commit;
    uint64_t old_commit;
    uint64_t new_commit;
    uint64_t *seal; /* receives old_commit */
    uint32_t *to;
    const uint32_t *from;
    size_t words; /* at least one */
    const uint32_t *more;
    size_t more_words;
    const uint64_t *guard;
    uint64_t old_guard;
};

/*
 * Does the following in one step, as far as this CPU's other threads and this thread's signal handlers can
 * tell:
 *
 *     if (current CPU != cpu || *commit != old_commit || *guard != old_guard) return false;
 *     *seal = old_commit;
 *     copy `words` from `from` and then `more_words` from `more` to `to`, in ascending order;
 *     *commit = new_commit;
 *     return true;
 *
 * It also returns false, having committed nothing, if the kernel interrupts it. The store to `*commit` is a
 * release, which pairs with a reader's acquire of the commit word.
 */
PORT_INLINE bool arch_rseq_append(struct rseq *rseq, uint32_t cpu, const struct append *append);

#include "port/rseq.h"
