/*
 * Refuses memory to libftrail-control, and checks what each call leaves behind.
 *
 *   starver get FILE            refuses each allocation of the read in turn
 *   starver set FILE OLD NEW    likewise for a change from OLD to NEW
 *   starver create              likewise for the write that makes a trail
 *   starver threads             refuses allocations now and then, while several threads make calls
 *
 * $AFTER_FAILURE is a command that must succeed after each failure. For $SPARE_LIBDW, see is_spared().
 */
#include "program.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <ftrail/control.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define THREADS 4

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void __libc_free(void *block);

/* Allocation number `first_refused` fails, and then every `period`th. With a period of 0, no other does. */
static atomic_long allocations, first_refused, period, refusals;
static atomic_long live_blocks;

static bool spares_libdw;

/*
 * libdw misreports the failure of most of its allocations, and crashes at some. The blocks of its pool, each
 * of about a page, are the ones for which it calls a handler.
 */
static bool is_spared(void *caller, size_t size)
{
    struct dl_find_object object;
    if (!spares_libdw || _dl_find_object(caller, &object) < 0)
        return false;
    const char *path = object.dlfo_link_map->l_name;
    size_t page = (size_t)getpagesize();
    return !strstr(path, "/libftrail-control") &&
           !(strstr(path, "/libdw") && size < page && size > page - 64);
}

static bool refuses(void *caller, size_t size)
{
    if (!first_refused || is_spared(caller, size))
        return false;
    long past = ++allocations - first_refused;
    if (past < 0 || (past > 0 && (!period || past % period)))
        return false;
    refusals++;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    live_blocks += block != NULL;
    return block;
}

void *malloc(size_t size)
{
    return refuses(__builtin_return_address(0), size) ? NULL : counted(__libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
    return refuses(__builtin_return_address(0), size) ? NULL : counted(__libc_calloc(count, size));
}

void *realloc(void *old, size_t size)
{
    if (refuses(__builtin_return_address(0), size))
        return NULL;
    return old ? __libc_realloc(old, size) : counted(__libc_malloc(size));
}

void free(void *block)
{
    live_blocks -= block != NULL;
    __libc_free(block);
}

void *mmap64(void *place, size_t size, int protection, int flags, int fd, off64_t offset)
{
    return refuses(__builtin_return_address(0), size)
               ? MAP_FAILED
               : (void *)syscall(SYS_mmap, place, size, protection, flags, fd, offset);
}

static long count_entries(const char *path)
{
    long count = 0;
    DIR *listing = opendir(path);
    CHECK(listing);
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

static long count_mapped_files(void)
{
    long count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    for (char line[4096]; fgets(line, sizeof line, maps);)
        count += strchr(line, '/') != NULL;
    fclose(maps);
    return count;
}

struct holdings {
    long blocks;
    long descriptors;
    long mapped_files;
};

static struct holdings holdings(void)
{
    long blocks = live_blocks;
    return (struct holdings){blocks, count_entries("/proc/self/fd"), count_mapped_files()};
}

/* A lock on the trail lasts only as long as a descriptor or a mapping. */
static void check_holdings(struct holdings before)
{
    struct holdings now = holdings();
    CHECK(now.descriptors == before.descriptors);
    CHECK(now.mapped_files == before.mapped_files);
    CHECK(now.blocks == before.blocks);
}

static void check_result(long result)
{
    if (result < 0 && result != -ENOMEM)
        fprintf(stderr, "allocation %ld gave %ld: %s\n", (long)first_refused, result, ftrail_last_error());
    CHECK(result >= 0 || (result == -ENOMEM && strstr(ftrail_last_error(), "memory")));
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    CHECK(sigismember(&mask, SIGUSR1) && !sigismember(&mask, SIGINT));
}

static char *text_of(const char *file)
{
    char *text;
    CHECK(ftrail_get(NULL, file, &text) >= 0);
    return text;
}

static const char *file;
static const char *old_value;
static const char *new_value;
static char *old_text;
static char *new_text;

static void starve_from(long first)
{
    allocations = refusals = 0;
    first_refused = first;
}

static long try_get(long first)
{
    char *text = "untouched";
    starve_from(first);
    ssize_t size = ftrail_get(NULL, file, &text);
    check_result(size);
    first_refused = 0;
    CHECK(size < 0 ? !text : strcmp(text, old_text) == 0);
    free(text);
    return size;
}

static long try_set(long first)
{
    CHECK(ftrail_set(NULL, file, old_value, 0) == 0);
    starve_from(first);
    int result = ftrail_set(NULL, file, new_value, 0);
    check_result(result);
    first_refused = 0;
    char *text = text_of(file);
    CHECK(strcmp(text, new_text) == 0 || (result < 0 && strcmp(text, old_text) == 0));
    free(text);
    return result;
}

static long try_create(long first)
{
    const char *directory = getenv("FTRAIL_DIR");
    CHECK(directory);
    long entries = count_entries(directory);
    starve_from(first);
    int result = ftrail_set("new", "tracing_on", "0", 0);
    check_result(result);
    first_refused = 0;
    char path[4096];
    snprintf(path, sizeof path, "%s/new", directory);
    if (access(path, F_OK) == 0)
        CHECK(ftrail_set("new", "tracing_on", "0", 0) == 0 && unlink(path) == 0);
    else
        CHECK(result < 0);
    CHECK(count_entries(directory) == entries);
    return result;
}

/* Later allocations are mostly those of loops, so only a thorough run refuses every one of them. */
#define EACH_UP_TO 50

/* First memory comes back after one refusal, and then it stays away. Prints how many calls have failed. */
static void refuse_each(long (*attempt)(long first))
{
    /* libc keeps what it allocates for a process's first thread. */
    CHECK(attempt(0) >= 0);
    long failures = 0;
    long stride = getenv("THOROUGH") ? 1 : 7;
    for (period = 0; period <= 1; period++) {
        long first = 0;
        do {
            struct holdings before = holdings();
            bool has_failed = attempt(first += first < EACH_UP_TO ? 1 : stride) < 0;
            check_holdings(before);
            CHECK(refusals || !has_failed);
            failures += has_failed;
            if (has_failed && getenv("AFTER_FAILURE"))
                CHECK(system(getenv("AFTER_FAILURE")) == 0);
        } while (refusals);
    }
    printf("%ld\n", failures);
}

static pthread_barrier_t barrier;
static atomic_long failed_calls, good_calls;

static void *make_calls(void *unused)
{
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 100; i++) {
        char *text = NULL;
        long result = i % 2 ? ftrail_get(NULL, "max_graph_depth", &text)
                            : ftrail_set(NULL, "max_graph_depth", i % 4 ? "2" : "3", 0);
        check_result(result);
        ++*(result < 0 ? &failed_calls : &good_calls);
        free(text);
    }
    pthread_barrier_wait(&barrier);
    return unused;
}

static void refuse_among_threads(void)
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, make_calls, NULL) == 0);
    pthread_barrier_wait(&barrier);
    struct holdings before = holdings();
    period = 1009;
    starve_from(1);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    first_refused = 0;
    check_holdings(before);
    CHECK(good_calls > 0);
    printf("%ld\n", (long)failed_calls);
}

int main(int argc, char **argv)
{
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    CHECK(argc >= 2);
    file = argv[2];
    spares_libdw = getenv("SPARE_LIBDW");
    if (strcmp(argv[1], "get") == 0 && argc == 3) {
        old_text = text_of(file);
        refuse_each(try_get);
    } else if (strcmp(argv[1], "set") == 0 && argc == 5) {
        old_value = argv[3];
        new_value = argv[4];
        CHECK(ftrail_set(NULL, file, new_value, 0) == 0);
        new_text = text_of(file);
        CHECK(ftrail_set(NULL, file, old_value, 0) == 0);
        old_text = text_of(file);
        CHECK(strcmp(old_text, new_text) != 0);
        refuse_each(try_set);
    } else if (strcmp(argv[1], "create") == 0) {
        refuse_each(try_create);
    } else {
        CHECK(strcmp(argv[1], "threads") == 0);
        refuse_among_threads();
    }
    return 0;
}
