#include "trail/instance.h"

static bool is_open(const struct instance_head *head, const struct bank *bank)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return LOAD(head->on) && LOAD(head->bank) == bank->place.serial;
}

void instance_update_cursors(const struct instance_head *head, const struct bank *bank)
{
    /* Of two callers that race, the slower one must not leave a cursor open. */
    for (int attempt = 0; attempt < 4; attempt++) {
        bool open = is_open(head, bank) && attempt < 3;
        for (uint32_t cpu = 0; cpu < bank->place.shape.cpus; cpu++)
            STORE(bank_cursor(bank, cpu)->closed,
                  open && !instance_excludes(head, cpu) ? 0 : UINT64_C(1) << COMMIT_CLOSED_SHIFT);
        if (open == is_open(head, bank))
            return;
    }
}
