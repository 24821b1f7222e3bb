#include "shm/change.h"

#include "base/proc/stat.h"
#include "shm/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#define LOCK_TIMEOUT_NS (10 * NS_PER_S)
#define LOCK_NAP_NS (200 * NS_PER_US)
/* If a noted close was not the file's last, the mount never withdraws the note, so it has to expire. */
#define CLOSING_TIMEOUT_NS (200 * NS_PER_MS)
/* A write to a control file should return within a second, and this leaves time for its other steps. */
#define ANSWER_TIMEOUT_NS (900 * NS_PER_MS)
/* For a control thread that is still running, as in a large program. It must be under LOCK_TIMEOUT_NS. */
#define BUSY_TIMEOUT_NS (5 * NS_PER_S)
/* How often to check that a process is still alive, since one that ends never answers. */
#define LIVENESS_CHECK_NS (10 * NS_PER_MS)

int live_lock(struct live_trail *live, struct error *error)
{
    for (uint64_t start = clock_ns(CLOCK_MONOTONIC); flock(live->fd, LOCK_EX | LOCK_NB) < 0;) {
        if (clock_ns(CLOCK_MONOTONIC) - start > LOCK_TIMEOUT_NS)
            return FAIL(error, EBUSY,
                        "another writer has held live trail '%s' for ten seconds; is it stopped?",
                        live->name);
        nanosleep(&(struct timespec){.tv_nsec = LOCK_NAP_NS}, NULL);
    }
    return 0;
}

void live_unlock(struct live_trail *live)
{
    flock(live->fd, LOCK_UN);
}

/* Claims are locks on ranges of the file, which have nothing to do with its bytes. */
static struct flock range_of(unsigned instance, enum claim claim, uint32_t cpu)
{
    off_t start = (off_t)(CLAIM_COUNT * instance + claim) * BUFFER_MAX_CPUS;
    bool all = cpu >= BUFFER_MAX_CPUS;
    return (struct flock){
        .l_type = F_WRLCK, .l_start = start + (all ? 0 : cpu), .l_len = all ? BUFFER_MAX_CPUS : 1};
}

int live_claim(const struct live_trail *live, unsigned instance, enum claim claim, uint32_t cpu)
{
    struct flock range = range_of(instance, claim, cpu);
    range.l_type = claim == CLAIM_OPEN ? F_RDLCK : F_WRLCK;
    if (fcntl(live->fd, F_OFD_SETLK, &range) == 0)
        return 0;
    return errno == EAGAIN || errno == EACCES ? -EBUSY : -errno;
}

bool live_is_claimed(const struct live_trail *live, unsigned instance, enum claim claim)
{
    struct flock range = range_of(instance, claim, ALL_CPUS);
    return fcntl(live->fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

void live_note_closing(struct live_trail *live, bool is_pending)
{
    STORE_RELEASE(live->trail.header->closing_until,
                  is_pending ? clock_ns(CLOCK_MONOTONIC) + CLOSING_TIMEOUT_NS : 0);
}

void live_await_closing(const struct live_trail *live)
{
    for (uint64_t waited = 0; !live->is_mount && waited < CLOSING_TIMEOUT_NS &&
                              clock_ns(CLOCK_MONOTONIC) < LOAD_ACQUIRE(live->trail.header->closing_until);
         waited += LOCK_NAP_NS)
        nanosleep(&(struct timespec){.tv_nsec = LOCK_NAP_NS}, NULL);
}

bool live_shares_pids(const struct live_trail *live)
{
    return !live->is_foreign;
}

/* From another pid namespace, nothing can be told of the trail's pids. */
static bool is_alive(const struct live_trail *live, const struct registered_process *registered)
{
    return LOAD(registered->owner) && LOAD(registered->state) != PROCESS_HAS_LEFT &&
           (!live_shares_pids(live) || registered_process_is_alive(registered));
}

bool live_has_process(const struct live_trail *live, const struct registered_process *registered)
{
    uint32_t owner = LOAD(registered->owner);
    return is_alive(live, registered) &&
           (!live_shares_pids(live) || (owner & OWNER_IS_FOREIGN) || process_maps_trail(owner, live) != 0);
}

static bool is_behind(const struct registered_process *registered, uint32_t generation)
{
    return LOAD(registered->owner) && (int32_t)(LOAD_ACQUIRE(registered->applied) - generation) < 0;
}

static bool is_at_work(const struct live_trail *live, const struct registered_process *registered)
{
    uint32_t owner = LOAD(registered->owner);
    uint32_t thread = LOAD(registered->thread);
    if (!live_shares_pids(live))
        return false;
    char state = proc_stat_of_thread((pid_t)owner, (pid_t)(thread ? thread : owner)).state;
    return state == 'R' || state == 'D';
}

static bool is_awaited(const struct live_trail *live, const struct registered_process *registered,
                       uint32_t generation, uint64_t start_ns)
{
    if (!is_behind(registered, generation) || LOAD(registered->state) != PROCESS_FOLLOWS ||
        !is_alive(live, registered))
        return false;
    uint64_t waited = clock_ns(CLOCK_MONOTONIC) - start_ns;
    return (waited < ANSWER_TIMEOUT_NS && !LOAD(registered->is_late)) ||
           (waited < BUSY_TIMEOUT_NS && is_at_work(live, registered));
}

static bool lags(const struct registered_process *registered, uint32_t generation)
{
    return is_behind(registered, generation) ||
           (LOAD(registered->owner) && LOAD(registered->status) != APPLY_DONE);
}

static enum lag lag_of(const struct registered_process *registered, bool is_behind)
{
    if (is_behind)
        return LOAD(registered->state) == PROCESS_FROZEN ? LAG_FROZEN : LAG_NO_ANSWER;
    switch (LOAD(registered->status)) {
    case APPLY_NO_RINGS:
        return LAG_NO_RINGS;
    case APPLY_NO_PATCHES:
        return LAG_NO_PATCHES;
    case APPLY_NEEDS_STOP:
        return LAG_NEEDS_STOP;
    default:
        return LAG_NO_MEMORY;
    }
}

void live_announce(struct live_trail *live, straggler_callback *name_straggler, void *context)
{
    struct trail_header *header = live->trail.header;
    uint32_t generation = __atomic_add_fetch(&header->generation, 1, __ATOMIC_SEQ_CST);
    futex_wake_all(&header->generation);
    STORE(header->is_unannounced, false);
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    /*
     * One pass is enough, since a process that registers after this point reads the new generation by itself.
     */
    for (struct registered_process *registered = header->registry;
         registered < header->registry + REGISTRY_SIZE; registered++) {
        uint32_t owner = LOAD(registered->owner);
        if (!owner)
            continue;
        for (uint32_t answers;
             answers = LOAD_ACQUIRE(header->answers), is_awaited(live, registered, generation, start);)
            futex_wait(&header->answers, answers, LIVENESS_CHECK_NS);
        if (!lags(registered, generation) || LOAD(registered->owner) != owner)
            continue;
        if (!live_has_process(live, registered)) {
            if (live_shares_pids(live) && !owner_is_alive(owner))
                COMPARE_EXCHANGE(registered->owner, owner, 0);
        } else if (lags(registered, generation)) {
            bool behind = is_behind(registered, generation);
            STORE(registered->is_late, behind);
            name_straggler(context, owner & ~OWNER_IS_FOREIGN, lag_of(registered, behind));
        }
    }
}

bool live_has_stragglers(const struct live_trail *live)
{
    const struct trail_header *header = live->trail.header;
    for (size_t i = 0; i < REGISTRY_SIZE; i++)
        if (lags(&header->registry[i], LOAD(header->generation)) &&
            live_has_process(live, &header->registry[i]))
            return true;
    return false;
}

uint32_t live_count_processes(const struct live_trail *live)
{
    uint32_t count = 0;
    for (size_t i = 0; i < REGISTRY_SIZE; i++)
        count += is_alive(live, &live->trail.header->registry[i]);
    return count;
}
