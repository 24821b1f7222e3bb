#include "runtime/usdt/python_calls.h"

#include "arch/vectors.h"
#include "base/pages.h"
#include "event/function_choice.h"
#include "runtime/core/heap.h"
#include "runtime/core/lock.h"
#include "runtime/hooks/interpreted.h"
#include "runtime/trail/publish.h"
#include "runtime/usdt/state.h"

#include <errno.h>
#include <string.h>

#define BUCKET_COUNT 8192
#define NO_NAME "?"

/* Functions are told apart by their file and their name. The probes' line is that of a generator's last
 * yield. */
struct python_function {
    struct python_function *next;
    uint64_t key;
    uint32_t generation; /* the `python_generation` that `chosen` is for */
    uint32_t join_count; /* the one that its id is for */
    struct interpreted_function chosen;
};

bool python_calls_are_wanted(void)
{
    return (function_settings()->options & OPTION_PYTHON) &&
           (runtime.functions.calls == CALLS_AS_GRAPH || runtime.functions.profiles);
}

bool python_calls_prepare(void)
{
    if (!usdt_state.python_functions)
        usdt_state.python_functions = pages_create(BUCKET_COUNT * sizeof *usdt_state.python_functions);
    STORE(usdt_state.python_generation, usdt_state.python_generation + 1);
    return usdt_state.python_functions;
}

/* It runs twice for each call, so it takes a word at a time. */
static uint64_t hash_name(uint64_t hash, const char *text)
{
    size_t length = strlen(text);
    for (size_t at = 0; at <= length; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        if (LIKELY(length - at >= sizeof word))
            __builtin_memcpy(&word, text + at, sizeof word);
        else
            memcpy(&word, text + at, length - at);
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 29;
    }
    return hash;
}

struct python_lookup {
    const char *file;
    const char *name;
    uint64_t key;
    struct python_function *found;
};

static struct python_function *find_function(uint64_t key)
{
    struct python_function *function = LOAD_ACQUIRE(usdt_state.python_functions[key % BUCKET_COUNT]);
    while (function && function->key != key)
        function = function->next;
    return function;
}

/* Every package has an __init__.py, so that one goes by its folder's name. `alias` is a list of one, or
 * empty. */
static void find_alias(const char *file, char alias[MODULE_NAME_BYTES + 1])
{
    static const char ending[] = "/__init__.py";
    size_t end = excess_over(strlen(file), sizeof ending - 1);
    size_t start = end;
    while (start && file[start - 1] != '/' && end - start < MODULE_NAME_BYTES - 1)
        start--;
    memset(alias, 0, MODULE_NAME_BYTES + 1);
    if (strcmp(file + end, ending) == 0)
        memcpy(alias, file + start, end - start);
}

static void choose(struct python_function *function, const struct python_lookup *lookup)
{
    char alias[MODULE_NAME_BYTES + 1];
    find_alias(lookup->file, alias);
    if (function->join_count != runtime.join_count)
        STORE(function->chosen.id,
              publish_interpreted(lookup->key, lookup->file, *alias ? alias : NULL, lookup->name));
    function->join_count = runtime.join_count;
    char module[MODULE_NAME_BYTES];
    module_name(lookup->file, module);
    struct function_name name;
    function_name_init(&name, lookup->name, module, 0);
    name.module_alias = *alias ? alias : NULL;
    STORE(function->chosen.choice, settings_choose(function_settings(), &name));
    STORE(function->chosen.triggers, settings_triggers_on(function_settings(), &name));
}

static void look_up_on_own_stack(void *context)
{
    struct python_lookup *lookup = context;
    struct python_function **bucket = &usdt_state.python_functions[lookup->key % BUCKET_COUNT];
    struct python_function *function = find_function(lookup->key);
    if (!function && (function = heap_take(sizeof *function))) {
        *function = (struct python_function){*bucket, .key = lookup->key};
        STORE_RELEASE(*bucket, function);
    }
    if (function) {
        choose(function, lookup);
        STORE_RELEASE(function->generation, usdt_state.python_generation);
    }
    lookup->found = function;
}

static bool look_up_slowly(struct python_lookup *lookup)
{
    int saved_errno = errno;
    runtime_lock();
    if (runtime.joined)
        runtime_call_on_stack(look_up_on_own_stack, lookup);
    runtime_unlock();
    errno = saved_errno;
    return lookup->found;
}

static __attribute__((noinline)) bool look_up_keeping_vectors(struct python_lookup *lookup)
{
    return KEEPING_VECTORS(look_up_slowly(lookup));
}

/* A function that cannot be named is recorded as unknown, unless some glob would have to select it. */
static struct interpreted_function look_up(const struct python_call *call, bool may_add)
{
    struct python_lookup lookup = {call->file ? call->file : NO_NAME,
                                   .name = call->name ? call->name : NO_NAME};
    lookup.key = hash_name(hash_name(HASH_SEED, lookup.file), lookup.name);
    const struct python_function *function = find_function(lookup.key);
    bool is_current = function && LOAD_ACQUIRE(function->generation) == LOAD(usdt_state.python_generation);
    if (UNLIKELY(!is_current && may_add) && !LOAD(runtime.confined) && look_up_keeping_vectors(&lookup))
        function = lookup.found;
    if (UNLIKELY(!function))
        return (struct interpreted_function){.choice =
                                                 settings_use_names(function_settings()) ? 0 : CHOICE_TRACE};
    return (struct interpreted_function){LOAD(function->chosen.id), LOAD(function->chosen.choice),
                                         LOAD(function->chosen.triggers)};
}

void python_call_enter(struct thread *thread, const struct python_call *call)
{
    interpreted_enter(thread, look_up(call, true), call->stack_pointer);
}

void python_call_return(struct thread *thread, const struct python_call *call)
{
    interpreted_return(thread, look_up(call, false).id, call->stack_pointer);
}
