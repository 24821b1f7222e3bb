/* Creating, opening, listing and removing live trails. For the tools. */
#pragma once

#include "base/error.h"
#include "trail/mapping.h"

/* With no buffer_size_kb, each CPU gets this much, unless the total would pass the cap. */
#define DEFAULT_FLIGHT_KB (8 * KB)
#define DEFAULT_STREAMING_KB (32 * KB) /* enough for a busy thread while the recorder stalls for 70 ms */
#define DEFAULT_RINGS_MAX_BYTES (512 * MB)

enum trail_use {
    TRAIL_FLIGHT,
    TRAIL_STREAMING,
    TRAIL_LOSSLESS,
};

struct live_trail {
    struct trail trail;
    char directory[PATH_MAX];
    char name[TRAIL_NAME_MAX + 1];
};

/* The largest default size whose whole bank fits both the cap and `room`. */
struct bank_shape live_default_shape(enum trail_use use, uint32_t cpus, uint64_t room);

/* Creates a trail that this process owns. -EEXIST if the name is taken. */
int live_create(struct live_trail *live, const char *name, const struct settings *settings,
                enum trail_use use, struct error *error);
int live_open(struct live_trail *live, const char *name, struct error *error);
void live_close(struct live_trail *live);

void live_stop_tracing(struct live_trail *live);

/* Whether a pid that the trail holds still runs. One from another pid namespace is taken to. */
bool owner_is_alive(uint32_t owner);

int live_remove(const char *name, struct error *error);
/* Calls `visit` with each trail's name and the memory that it holds, in order of name. */
int live_list(void (*visit)(const char *name, uint64_t bytes), struct error *error);
