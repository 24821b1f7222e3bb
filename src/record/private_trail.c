#include "record/private_trail.h"

#include "collect/supervisor.h"

#include <errno.h>
#include <unistd.h>

#define NAME_ATTEMPTS 100

int private_trail_create(struct control *draft, struct live_trail *live, const char *purpose,
                         enum trail_use use, struct error *error)
{
    /* A killed command leaves its trail behind, and its pid may be used again. */
    int result = -EEXIST;
    for (int attempt = 0; result == -EEXIST && attempt < NAME_ATTEMPTS; attempt++) {
        AUTO_FREE char *name = attempt ? string_format("%s-%d.%d", purpose, getpid(), attempt)
                                       : string_format("%s-%d", purpose, getpid());
        result = control_create_trail(draft, live, name, use, error);
    }
    return result;
}

void private_trail_destroy(struct live_trail *live, struct live_instance *instance)
{
    if (instance) {
        collectors_stop(instance);
        live_instance_close(instance);
    }
    live_remove(live->name, &(struct error){0});
    live_close(live);
}
