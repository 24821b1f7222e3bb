#include "read/shared_code.h"

#include "base/text.h"
#include "event/function_choice.h"
#include "event/probe/definition.h"
#include "read/matching.h"

#include <stdio.h>
#include <string.h>

#define NAMES_IN_A_SENTENCE 3

/* An internal name is the public one after underscores, and perhaps within glibc's prefixes and suffixes. */
static struct span public_part(struct span name)
{
    static const char *const prefixes[] = {"_", "GI_", "EI_", "IO_", "libc_", "ieee754_", "new_", "old_"};
    static const char *const suffixes[] = {"_compat", "_finite"};
    if (!span_starts_with(name, "_"))
        return name;
    bool is_reserved = span_starts_with(name, "__") || span_starts_with(name, "_IO_");
    for (size_t i = 0; i < (is_reserved ? COUNT_OF(prefixes) : 1);) {
        bool has_it = span_starts_with(name, prefixes[i]);
        name = span_after(name, has_it ? strlen(prefixes[i]) : 0);
        i = has_it ? 0 : i + 1;
    }
    for (size_t i = 0; is_reserved && i < COUNT_OF(suffixes); i++) {
        size_t length = strlen(suffixes[i]);
        if (name.length > length && span_is(span_after(name, name.length - length), suffixes[i]))
            name.length -= length;
    }
    return name;
}

bool shared_code_is_same_function(const struct function_name *name, const struct function_name *alias)
{
    if (name->is_abridged || alias->is_abridged)
        return strcmp(name->text, alias->text) == 0;
    return spans_equal(public_part(function_name_stem(name)), public_part(function_name_stem(alias)));
}

/* Whether the alias is only the internal name of another alias. */
static bool is_internal_alias(const struct function_name *alias, const char *aliases)
{
    struct span own = function_name_stem(alias);
    if (!span_starts_with(own, "_"))
        return false;
    struct span wanted = public_part(own);
    FOR_EACH_ALIAS (symbol, aliases) {
        struct span other = {symbol, strcspn(symbol, ".@")};
        if (other.length < own.length && spans_equal(public_part(other), wanted))
            return true;
    }
    return false;
}

void shared_code_add_names(const struct function_name *name, struct name_table *others)
{
    struct function_name other;
    FOR_EACH_ALIAS (alias, name->aliases) {
        function_name_init(&other, alias, name->module, name->address);
        if (!shared_code_is_same_function(name, &other) && !is_internal_alias(&other, name->aliases))
            name_table_number(others, span_of(other.text));
    }
}

char *shared_code_join(const struct name_table *others, size_t most)
{
    size_t count = others->names.count;
    if (!count)
        return NULL;
    size_t size = sizeof " and 18446744073709551615 more";
    for (size_t i = 0; i < min_u64(count, most); i++)
        size += 4 * strlen(others->names.items[i]) + strlen("; ");
    char *text = allocate_zeroed(size, 1);
    char *end = text;
    for (size_t i = 0; i < min_u64(count, most); i++)
        end = text_put_escaped(stpcpy(end, i ? "; " : ""), span_of(others->names.items[i]));
    if (count > most)
        sprintf(end, " and %zu more", count - most);
    return text;
}

char *shared_code_names(const struct function_name *name, size_t most)
{
    struct name_table others = {0};
    shared_code_add_names(name, &others);
    char *text = shared_code_join(&others, most);
    name_table_deinit(&others);
    return text;
}

/* The first function that a sentence is about, and how many there are. */
struct shared_code_finding {
    char *name;
    char *others;
    size_t count;
};

static void add_finding(struct shared_code_finding *finding, const struct function_name *name, char *others)
{
    if (finding->count++) {
        free(others);
        return;
    }
    finding->name = text_escape(name->text);
    finding->others = others;
}

static void say_finding(struct shared_code_finding *finding, const char *consequence, caveat_callback *say)
{
    AUTO_FREE char *name = finding->name;
    AUTO_FREE char *others = finding->others;
    if (!finding->count)
        return;
    AUTO_FREE char *more =
        string_format("; the same goes for %zu more function%s, which 'ftrail list --functions' names",
                      finding->count - 1, finding->count == 2 ? "" : "s");
    AUTO_FREE char *sentence = string_format("%.200s shares its code with %.400s, so %s%s", name, others,
                                             consequence, finding->count > 1 ? more : "");
    say(sentence);
}

void shared_code_say_shown(const struct symbols *symbols, caveat_callback *say)
{
    struct shared_code_finding finding = {0};
    struct function_name name;
    for (uint32_t id = 1; id < symbols->id_limit; id++) {
        char *others = symbols->labels[id].text && symbols_traces_aliases(symbols, id) &&
                               symbols_name(symbols, id, &name)
                           ? shared_code_names(&name, NAMES_IN_A_SENTENCE)
                           : NULL;
        if (others)
            add_finding(&finding, &name, others);
    }
    say_finding(&finding, "its calls include theirs", say);
}

/* A hash of which lists, triggers and probes select the name. */
static uint64_t treatment(const struct settings *settings, const struct probe_target *probes,
                          size_t probe_count, const struct function_name *name)
{
    uint64_t triggers = settings_triggers_on(settings, name);
    uint64_t hash = hash_bytes(HASH_SEED, &triggers, sizeof triggers);
    for (int list = 0; list < GLOB_LIST_COUNT; list++)
        hash = hash_bytes(hash, &(bool){glob_list_selects(settings->globs[list], name)}, sizeof(bool));
    for (size_t i = 0; i < probe_count; i++)
        hash = hash_bytes(hash, &(bool){probe_selects(probes[i], name, name->address)}, sizeof(bool));
    return hash;
}

/* Whether the settings would treat the function's names differently, if each had code of its own. */
static bool is_told_apart(const struct settings *settings, const struct probe_target *probes,
                          size_t probe_count, const struct function_name *name)
{
    struct function_name alone = *name;
    alone.aliases = NULL;
    uint64_t own = treatment(settings, probes, probe_count, &alone);
    FOR_EACH_ALIAS (alias, name->aliases) {
        function_name_init(&alone, alias, name->module, name->address);
        alone.module_alias = name->module_alias;
        if (!shared_code_is_same_function(name, &alone) &&
            treatment(settings, probes, probe_count, &alone) != own)
            return true;
    }
    return false;
}

void shared_code_say_selected(const struct symbols *symbols, const struct settings *settings,
                              caveat_callback *say)
{
    struct probe_target probes[PROBE_LIMIT];
    size_t probe_count = 0;
    struct probe_definition definition;
    for (const char *rest = settings->probes;
         probe_count < PROBE_LIMIT && probe_list_next(&rest, &definition, &(struct span){0});)
        probes[probe_count++] = definition.target;
    if (!probe_count && !settings_use_names(settings))
        return;
    struct shared_code_finding finding = {0};
    struct function_name name;
    for (uint32_t id = 1; id < symbols->id_limit; id++)
        if (symbols_traces_aliases(symbols, id) && symbols_name(symbols, id, &name) &&
            is_told_apart(settings, probes, probe_count, &name))
            add_finding(&finding, &name, shared_code_names(&name, NAMES_IN_A_SENTENCE));
    say_finding(&finding, "a filter or a probe that names one applies to all", say);
}
