#include "control/files/hist_watch.h"

#include "control/files/handlers.h"
#include "control/triggers.h"
#include "event/hist/save.h"

#include <poll.h>

struct hist_watch {
    struct live_trail *live;
    unsigned index;
    struct live_instance *instance; /* NULL if it could not be opened */
    struct hist_mappings mappings;
    char *pattern;
    uint64_t read_hits;
    uint64_t seen_hits;
};

/* Writers wake nobody, so the tables' counts are all there is to go by. */
static uint64_t count_hits(struct hist_watch *watch)
{
    struct live_instance *instance = watch->instance;
    if (!instance || LOAD(instance->head->version) != instance->version) {
        live_hists_unmap(&watch->mappings);
        live_instance_close(instance);
        watch->instance = NULL;
        if (live_instance_open(watch->live, watch->index, &watch->instance, &(struct error){0}) < 0)
            return 0;
    }
    watch->mappings.instance = watch->instance;
    return hist_count_all_hits(&watch->mappings,
                               triggers_on(&watch->instance->settings, span_of(watch->pattern)));
}

struct hist_watch *hist_watch_create(struct control *control, struct place place)
{
    struct hist_watch *watch = allocate_zeroed(1, sizeof *watch);
    watch->live = control->live;
    watch->index = control->instance->index;
    watch->pattern = event_pattern_of(&(struct file_request){.control = control, .place = place});
    watch->seen_hits = count_hits(watch);
    return watch;
}

void hist_watch_destroy(struct hist_watch *watch)
{
    live_hists_unmap(&watch->mappings);
    live_instance_close(watch->instance);
    free(watch->pattern);
    free(watch);
}

void hist_watch_note_read(struct hist_watch *watch)
{
    watch->read_hits = watch->seen_hits = count_hits(watch);
}

unsigned hist_watch_poll(struct hist_watch *watch)
{
    uint64_t hits = count_hits(watch);
    unsigned events =
        (hits != watch->read_hits ? POLLIN | POLLRDNORM : 0) | (hits != watch->seen_hits ? POLLPRI : 0);
    watch->seen_hits = hits;
    return events;
}

bool hist_watch_has_news(struct hist_watch *watch)
{
    return count_hits(watch) != watch->seen_hits;
}
