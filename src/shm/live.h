/* Creating, opening, listing and removing live trails. For the tools. */
#pragma once

#include "base/error.h"
#include "shm/mapping.h"

/* With no buffer_size_kb, each CPU gets this much, unless the total would pass the cap. */
#define DEFAULT_FLIGHT_KB (8 * KB)
#define DEFAULT_STREAMING_KB (32 * KB) /* enough for a busy thread while the recorder stalls for 70 ms */
#define DEFAULT_RINGS_MAX_BYTES (512 * MB)

enum trail_use {
    TRAIL_FLIGHT,
    TRAIL_STREAMING,
    TRAIL_LOSSLESS,
    TRAIL_CALIBRATION, /* for one short-lived thread */
    TRAIL_CHANGEABLE,  /* nobody owns it, and its settings can change while programs run */
};

struct live_trail {
    struct trail trail;
    struct steady_clock clock;
    int fd;
    bool is_recorder; /* this process has made it for one run, and holds the recorder's lock */
    bool is_foreign;  /* this process is in another pid namespace than the trail's pids */
    bool is_mount;    /* this process is the mount, which calls live_note_closing() */
    char directory[PATH_MAX];
    char name[TRAIL_NAME_MAX + 1];
};

/* How many CPUs a trail has rings for. */
uint32_t live_count_cpus(void);

/* The largest default size whose whole trace buffer fits both the cap and `room`. */
struct buffer_shape live_default_shape(enum trail_use use, uint32_t cpus, uint64_t room);

/* The same for an open trail, whose rings of `held_kb` would give their room back. */
uint64_t live_default_kb(const struct live_trail *live, enum trail_use use, uint64_t held_kb,
                         uint32_t buffers);

/* `given`, else $FTRAIL_NAME, else "default". */
const char *live_chosen_name(const char *given);

/* -EEXIST if the name is taken. The trail gets its name only when it is complete. */
int live_create(struct live_trail *live, const char *name, const struct settings *settings,
                enum trail_use use, struct error *error);
int live_open(struct live_trail *live, const char *name, struct error *error);
/*
 * Opens the same trail again, with locks and claims of its own. It works even if the trail has been removed.
 */
int live_reopen(struct live_trail *again, const struct live_trail *live, struct error *error);
void live_close(struct live_trail *live);

static inline bool live_is_changeable(const struct live_trail *live)
{
    return !LOAD(live->trail.header->owner_pid);
}

bool live_is_removed(const struct live_trail *live);
/* Whether it has been removed, or its recorder is gone. That holds from any pid namespace. */
bool live_is_orphaned(const struct live_trail *live);
/* Whether it is certain that no other process, in any namespace, has it open or mapped. */
bool live_is_unused(const struct live_trail *live);

/* This process, as the owner of something in the trail. */
uint32_t live_own_mark(const struct live_trail *live);
/* owner_is_alive() for a tool. From another pid namespace nothing can be told, so every owner is alive. */
bool live_owner_is_alive(const struct live_trail *live, uint32_t owner);

/* Fails if a runtime of another layout has tried to join. */
int live_check_refusals(const struct live_trail *live, struct error *error);

/* These fill `error` for two common failures, and return a negative errno. `failure` is one too. */
int live_fail_for_damage(const struct live_trail *live, struct error *error);
int live_fail_for_room(const struct live_trail *live, int failure, uint64_t bytes, struct error *error);

int live_remove(const char *name, struct error *error);
/* Calls `visit` with each trail's name and the memory that it holds, in order of name. */
int live_list(void (*visit)(void *context, const char *name, uint64_t bytes), void *context,
              struct error *error);

/* Returns the directory of live trails, with a flock() that lasts until it is closed. It does not wait. */
int live_lock_directory(void);
/* Removes the files of commands that were killed while they made a trail. Those files hold no records. */
void live_remove_unfinished(int directory);
