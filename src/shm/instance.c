#include "shm/instance.h"

/* The serial of the trace buffer that takes records, or 0. */
static uint32_t open_buffer(const struct instance_head *head)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return LOAD(head->on) ? instance_choice(head).serial : 0;
}

void instance_update_cursors(const struct instance_head *head, const struct buffer_set *buffers)
{
    /*
     * Callers hold no lock, so each checks afterwards that the state has not changed under it. The last
     * attempt closes every cursor, which is always safe, because it only sends writers to the slow path.
     */
    for (int attempt = 0; attempt < 4; attempt++) {
        uint32_t open = attempt < 3 ? open_buffer(head) : 0;
        for (const struct trace_buffer *buffer = buffers->items; buffer < buffers->items + buffers->count;
             buffer++)
            for (uint32_t cpu = 0; cpu < buffer->place.shape.cpus; cpu++)
                STORE(buffer_cursor(buffer, cpu)->closed,
                      buffer->place.serial == open && !instance_excludes(head, cpu)
                          ? 0
                          : UINT64_C(1) << COMMIT_CLOSED_SHIFT);
        if (open == open_buffer(head))
            return;
    }
}

void instance_switch(struct instance_head *head, const struct buffer_set *buffers, bool on, uint64_t now)
{
    if ((LOAD(head->on) != 0) != on)
        STORE(head->switch_log[FETCH_ADD(head->switches, 1) % SWITCH_LOG_ENTRIES], now << 1 | on);
    STORE(head->on, on);
    instance_update_cursors(head, buffers);
}

bool instance_was_on(const struct instance_head *head, uint64_t time)
{
    bool on = LOAD(head->on);
    uint32_t count = LOAD(head->switches);
    for (uint32_t back = 1; back <= min_u64(count, SWITCH_LOG_ENTRIES); back++) {
        uint64_t entry = LOAD(head->switch_log[(count - back) % SWITCH_LOG_ENTRIES]);
        if (entry >> 1 < time)
            break;
        on = !(entry & 1);
    }
    return on;
}
