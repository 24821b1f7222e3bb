#include "runtime/function.h"

#include "runtime/writer.h"

uintptr_t function_enter(const struct site *site, const uintptr_t *return_slot)
{
    struct thread *thread = runtime_is_tracing() ? thread_current() : NULL;
    if (thread)
        writer_put(thread,
                   &(struct draft){.type = WIDE_CALLER, .function = site->function, .value = *return_slot});
    return 0;
}
