#include "probe/signatures.h"

#include "base/text.h"
#include "event/function_choice.h"
#include "event/probe/value_list.h"
#include "probe/code/argument_use.h"
#include "probe/code/result_use.h"
#include "probe/function_values.h"
#include "probe/libc_signatures.h"
#include "probe/module_walk.h"
#include "read/module_files.h"
#include "read/shared_code.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define HEARTBEAT_NS (50 * NS_PER_MS)
#define ORPHAN_CHECK_NS (500 * NS_PER_MS)

enum function_state {
    NOT_WANTED,
    WANTED,
    DESCRIBED,
    AMBIGUOUS, /* functions with different signatures share its code */
    LIBRARY_CALL,
};

struct wanted_function {
    enum function_state state;
    struct owned_signature signature;
};

static void signature_deinit(struct owned_signature *signature)
{
    free(signature->arguments);
    free(signature->result);
    *signature = (struct owned_signature){0};
}

static bool texts_equal(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") == 0;
}

static struct owned_signature signature_of_callee(struct callee *callee)
{
    struct function_values values;
    function_values_init(&values, callee);
    struct owned_signature signature = {
        .result = values.result.fetches && !values.result.refusal ? string_copy(values.result.fetches) : NULL,
        .flags = values.has_more ? SIGNATURE_HAS_MORE : 0};
    for (size_t i = 0; i < values.parameters.count; i++) {
        AUTO_FREE char *earlier = signature.arguments;
        signature.arguments =
            string_format("%s%s%s", i ? earlier : "", i ? " " : "", values.parameters.items[i].fetches);
    }
    function_values_deinit(&values);
    return signature;
}

static void describe(void *functions, size_t index, struct callee *callee)
{
    struct wanted_function *function = (struct wanted_function *)functions + index;
    if (function->state != WANTED && function->state != DESCRIBED)
        return;
    struct owned_signature signature = signature_of_callee(callee);
    bool agrees =
        function->state == WANTED || (texts_equal(signature.arguments, function->signature.arguments) &&
                                      texts_equal(signature.result, function->signature.result));
    signature_deinit(&function->signature);
    *function = (struct wanted_function){agrees ? DESCRIBED : AMBIGUOUS, signature};
}

static struct owned_signature signature_of_code(struct module_walk *walk, size_t index)
{
    uint64_t address = walk->module->functions[index].address;
    char list[ARGUMENT_REGISTER_COUNT * 32] = "";
    for (unsigned i = 1, count = argument_registers_read(&walk->file.code, address); i <= count; i++) {
        AUTO_FREE char *fetch = string_format("arg%u=$arg%u:x64", i, i);
        text_append(list, sizeof list, " ", fetch);
    }
    struct function_name name;
    symbols_name(walk->symbols, walk->module->head.first_function + (uint32_t)index, &name);
    AUTO_FREE char *others = shared_code_names(&name, 1);
    bool has_result = result_sign_of(&walk->file, address, others != NULL) == SIGN_INTEGER;
    return (struct owned_signature){string_copy(list), has_result ? string_copy("retval=$retval:x64") : NULL,
                                    SIGNATURE_HAS_NO_TYPES};
}

static void add_note(struct trail *trail, const struct symbols *symbols, const char *sentence)
{
    for (size_t i = 0; i < symbols->notes.count; i++)
        if (strcmp(symbols->notes.items[i], sentence) == 0)
            return;
    size_t size = strlen(sentence) + 1;
    char *note = trail_catalog_reserve(trail, size);
    if (note)
        trail_catalog_publish(memcpy(note, sentence, size), CATALOG_NOTE);
}

/* Returns whether any function that is wanted is the module's own, and not a call into a library. */
static bool choose_functions(const struct settings *settings, const struct symbols *symbols,
                             const struct symbol_module *module, struct wanted_function *functions)
{
    bool has_own = false;
    for (uint32_t i = 0; i < module->head.function_count; i++) {
        struct function_name name;
        if (!module->functions[i].traceable ||
            !symbols_name(symbols, module->head.first_function + i, &name) ||
            !settings_want_arguments(settings, &name) || !(settings_choose(settings, &name) & CHOICE_TRACE))
            continue;
        functions[i].state = *name.library ? LIBRARY_CALL : WANTED;
        has_own |= !*name.library;
        if (*name.library)
            libc_signature_of(&name, &functions[i].signature);
    }
    return has_own;
}

/* Returns whether the module's file could be read. */
static bool describe_own(const struct symbols *symbols, const struct symbol_module *module,
                         struct wanted_function *functions)
{
    struct module_walk walk;
    module_walk_init(&walk, symbols, module);
    module_walk_run(&walk, describe, functions);
    for (size_t i = 0; walk.has_file && i < module->head.function_count; i++) {
        enum function_state state = functions[i].state;
        if (state == WANTED || state == AMBIGUOUS ||
            (state == DESCRIBED && module_walk_may_hide_other(&walk, i))) {
            signature_deinit(&functions[i].signature);
            functions[i].signature = signature_of_code(&walk, i);
        }
    }
    bool has_file = walk.has_file;
    module_walk_deinit(&walk);
    return has_file;
}

/* Each text is stored once. */
struct table_builder {
    ARRAY(struct catalog_signature) items;
    ARRAY(char) strings;
    struct name_table texts;
    ARRAY(uint32_t) offsets; /* by a text's number */
};

static uint32_t add_text(struct table_builder *builder, const char *text)
{
    text = text ? text : "";
    uint32_t number = name_table_number(&builder->texts, span_of(text));
    if (number == builder->offsets.count) {
        ARRAY_PUSH(builder->offsets, (uint32_t)builder->strings.count);
        ARRAY_APPEND(builder->strings, text, strlen(text) + 1);
    }
    return builder->offsets.items[number];
}

static void publish_table(struct trail *trail, struct catalog_signatures head,
                          const struct wanted_function *functions, size_t count)
{
    struct table_builder builder = {0};
    for (size_t i = 0; i < count; i++) {
        const struct owned_signature *signature = &functions[i].signature;
        if (!texts_equal(signature->arguments, NULL) || signature->result)
            ARRAY_PUSH(builder.items, (struct catalog_signature){(uint32_t)i, signature->flags,
                                                                 add_text(&builder, signature->arguments),
                                                                 add_text(&builder, signature->result)});
    }
    head.count = (uint32_t)builder.items.count;
    size_t table_bytes = builder.items.count * sizeof *builder.items.items;
    char *payload = trail_catalog_reserve(trail, sizeof head + table_bytes + builder.strings.count);
    if (payload) {
        char *at = mempcpy(payload, &head, sizeof head);
        if (head.count)
            memcpy(mempcpy(at, builder.items.items, table_bytes), builder.strings.items,
                   builder.strings.count);
        trail_catalog_publish(payload, CATALOG_SIGNATURES);
    }
    free(builder.items.items);
    free(builder.strings.items);
    free(builder.offsets.items);
    name_table_deinit(&builder.texts);
}

static void publish_module(const struct live_instance *instance, const struct symbols *symbols,
                           const struct symbol_module *module, struct catalog_signatures head)
{
    struct trail *trail = &instance->live->trail;
    AUTO_FREE struct wanted_function *functions =
        allocate_zeroed(module->head.function_count, sizeof *functions);
    if (choose_functions(&instance->settings, symbols, module, functions) &&
        !describe_own(symbols, module, functions)) {
        AUTO_FREE char *sentence = string_format(
            "no arguments of %s were recorded: ftrail cannot read that file, or it has been replaced",
            module->strings + module->head.path);
        add_note(trail, symbols, sentence);
    }
    publish_table(trail, head, functions, module->head.function_count);
    for (size_t i = 0; i < module->head.function_count; i++)
        signature_deinit(&functions[i].signature);
}

static bool has_table(const struct signatures *signatures, struct catalog_signatures head)
{
    for (size_t i = 0; i < signatures->tables.count; i++)
        if (signatures->tables.items[i].head.first_function == head.first_function &&
            signatures->tables.items[i].head.selection == head.selection)
            return true;
    return false;
}

static struct catalog_signatures head_for(const struct live_instance *instance,
                                          const struct symbol_module *module)
{
    return (struct catalog_signatures){module->head.first_function,
                                       .selection = settings_value_selection(&instance->settings)};
}

static void publish_missing(const struct live_instance *instance)
{
    struct symbols symbols = {0};
    symbols_load(&symbols, &instance->live->trail);
    for (size_t i = 0; i < symbols.modules.count; i++) {
        const struct symbol_module *module = &symbols.modules.items[i];
        struct catalog_signatures head = head_for(instance, module);
        if (module_is_traceable(module) && !has_table(&symbols.signatures, head))
            publish_module(instance, &symbols, module, head);
    }
    symbols_deinit(&symbols);
}

struct sign_of_life {
    struct signature_requests *requests;
    uint32_t has_stopped; /* a futex */
};

static void *send_heartbeats(void *context)
{
    struct sign_of_life *heartbeat = context;
    for (; !LOAD(heartbeat->has_stopped); futex_wait(&heartbeat->has_stopped, false, HEARTBEAT_NS))
        FETCH_ADD(heartbeat->requests->heartbeat, 1);
    return NULL;
}

/* Large debug information takes many seconds to read, so another thread tells those who wait that it goes on.
 */
static void work(struct live_instance *instance)
{
    struct sign_of_life heartbeat = {.requests = &instance->head->signature_requests};
    pthread_t thread;
    bool has_thread = pthread_create(&thread, NULL, send_heartbeats, &heartbeat) == 0;
    if (trail_read_settings(&instance->live->trail, instance->index, &instance->settings) &&
        settings_record_arguments(&instance->settings))
        publish_missing(instance);
    STORE(heartbeat.has_stopped, true);
    futex_wake_all(&heartbeat.has_stopped);
    if (has_thread)
        pthread_join(thread, NULL);
}

static void answer(struct signature_requests *requests, uint32_t asked)
{
    /* Pairs with the load in signatures_request(). */
    STORE_RELEASE(requests->answered, asked);
    futex_wake_all(&requests->answered);
}

int signatures_serve(struct live_instance *instance, uint32_t serial, struct error *error)
{
    (void)error;
    struct signature_requests *requests = &instance->head->signature_requests;
    for (bool is_last = false; !is_last;) {
        uint32_t asked = __atomic_load_n(&requests->asked, __ATOMIC_SEQ_CST);
        is_last = LOAD(instance->head->collectors[COLLECTOR_OF_SIGNATURES].serial) != serial ||
                  live_is_orphaned(instance->live);
        if (!is_last && asked != LOAD(requests->answered))
            work(instance);
        answer(requests, asked);
        if (!is_last)
            futex_wait(&requests->asked, asked, ORPHAN_CHECK_NS);
    }
    return 0;
}

static void publish_given(const struct live_instance *instance, const struct symbols *symbols,
                          const struct symbol_module *module, const struct given_signature *given)
{
    AUTO_FREE struct wanted_function *functions =
        allocate_zeroed(module->head.function_count, sizeof *functions);
    for (uint32_t i = 0; i < module->head.function_count; i++) {
        struct function_name name;
        if (!symbols_name(symbols, module->head.first_function + i, &name) || !name.symbol)
            continue;
        for (const struct given_signature *one = given; one->function; one++)
            if (strcmp(name.symbol, one->function) == 0)
                functions[i].signature =
                    (struct owned_signature){(char *)one->arguments, (char *)one->result, 0};
    }
    publish_table(&instance->live->trail, head_for(instance, module), functions, module->head.function_count);
}

bool signatures_answer_with(struct live_instance *instance, const struct given_signature *given)
{
    struct signature_requests *requests = &instance->head->signature_requests;
    uint32_t asked = __atomic_load_n(&requests->asked, __ATOMIC_SEQ_CST);
    if (asked == LOAD(requests->answered))
        return false;
    struct symbols symbols = {0};
    symbols_load(&symbols, &instance->live->trail);
    for (size_t i = 0; i < symbols.modules.count; i++)
        if (module_is_traceable(&symbols.modules.items[i]))
            publish_given(instance, &symbols, &symbols.modules.items[i], given);
    symbols_deinit(&symbols);
    answer(requests, asked);
    return true;
}
