#include "runtime/function.h"

#include "runtime/graph.h"
#include "runtime/stubs.h"
#include "runtime/writer.h"

uintptr_t function_enter(const struct site *site, const uintptr_t *return_slot)
{
    const struct instance_head *head = runtime.instances[LOAD(runtime.functions.instance)].head;
    struct thread *thread = LOAD(head->on) || LOAD(runtime.functions.profiles) ? thread_current() : NULL;
    if (!thread || thread->functions_muted)
        return 0;
    uint8_t tracer = writer_is_open(thread, thread->mode.instance) ? thread->mode.tracer : TRACER_NOP;
    if (tracer == TRACER_FUNCTION) {
        const struct stub *stub = stub_at(*return_slot);
        writer_put(thread, thread->mode.instance,
                   &(struct draft){.type = WIDE_CALLER,
                                   .function = site->function,
                                   .value = stub ? stub->return_address : *return_slot});
    }
    if (tracer == TRACER_FUNCTION_GRAPH || thread->mode.profiles)
        return graph_enter(thread, site, return_slot, tracer != TRACER_FUNCTION_GRAPH);
    return 0;
}
