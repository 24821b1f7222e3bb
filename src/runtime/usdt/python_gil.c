#include "runtime/usdt/python_gil.h"

#include "runtime/core/loader.h"

#include "base/base.h"

#include <pthread.h>

struct python_gil {
    unsigned long interval;
    void *last_holder;
    int is_taken; /* -1 until the lock has been made. Python changes it only under `mutex` */
    unsigned long switches;
    pthread_cond_t freed;
    pthread_mutex_t mutex;
    pthread_cond_t switched;
    pthread_mutex_t switch_mutex;
};

/* Python keeps this layout within a minor version. */
struct python_runtime {
    int stages[5];
    void *before_main[3];
    void *main_interpreter;
    int64_t next_id;
    void *before_exit_count[35];
    int exit_count;
    struct {
        int has_signals;
        struct python_gil gil;
    };
    int checks_gil;
    void *current_thread;
    void *default_interpreter;
};

size_t python_runtime_bytes(void)
{
    return sizeof(struct python_runtime);
}

/* The program may have wrapped these functions, as a sanitizer does. */
static bool call_on_mutex(const char *name, struct python_runtime *python)
{
    int (*function)(pthread_mutex_t *) = (int (*)(pthread_mutex_t *))loader_libc(name);
    return function && function(&python->gil.mutex) == 0;
}

bool python_gil_try_bar(struct python_runtime *python)
{
    /* These two lie on either side of the lock, so their being equal confirms its place. */
    void *interpreter = LOAD(python->main_interpreter);
    if (!interpreter || interpreter != LOAD(python->default_interpreter) || LOAD(python->gil.is_taken) ||
        !call_on_mutex("pthread_mutex_trylock", python))
        return false;
    if (!LOAD(python->gil.is_taken))
        return true;
    python_gil_unbar(python);
    return false;
}

void python_gil_unbar(struct python_runtime *python)
{
    call_on_mutex("pthread_mutex_unlock", python);
}
