#include "runtime/events/sites.h"

#include "runtime/core/runtime.h"
#include "runtime/events/events.h"
#include "runtime/events/state.h"
#include "runtime/events/tracepoint_probes.h"

struct ftrail_module *sites_modules(void)
{
    return events_state.modules;
}

void site_update_gate(struct ftrail_site *site)
{
    uint32_t wanted = site->write || site->probes;
    struct ftrail_gate *gate = site_target(&site->gate);
    if (wanted != site->holds_gate) {
        STORE_RELEASE(gate->open_sites, gate->open_sites + wanted - site->holds_gate);
        site->holds_gate = wanted;
    }
}

void sites_add_module(struct ftrail_module *module, struct ftrail_site *first, struct ftrail_site *end)
{
    if (module->first || first == end)
        return;
    *module = (struct ftrail_module){.next = events_state.modules, .first = first, .end = end};
    /* A child that another thread forks now must not find the module in the list before it is filled in. */
    STORE_RELEASE(events_state.modules, module);
    probes_connect(module);
    if (runtime.joined)
        events_connect(module);
}

void sites_remove_module(struct ftrail_module *module)
{
    struct ftrail_module **link = &events_state.modules;
    while (*link && *link != module)
        link = &(*link)->next;
    if (!*link)
        return;
    *link = module->next;
    /*
     * At exit, the module's code may still run. Its events can go on, but its probes are cleared, since
     * nothing would update its sites when their list is freed.
     */
    for (struct ftrail_site *site = module->first; site < module->end; site++) {
        if (site->probes) {
            STORE(site->probes, NULL);
            site_update_gate(site);
        }
    }
}
