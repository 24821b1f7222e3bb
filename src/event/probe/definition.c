#include "event/probe/definition.h"

#include "event/glob.h"
#include "event/probe/parser.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static bool take_event_name(struct probe_parser *parser, char name[PROBE_NAME_BYTES])
{
    struct probe_parser start = *parser;
    struct span word = take_name(parser);
    if (word.length >= PROBE_NAME_BYTES || (word.length && is_digit(*word.start)))
        return refuse(&start, "A name must be a C identifier of up to 63 characters");
    memcpy(name, word.start, word.length);
    name[word.length] = '\0';
    return true;
}

static bool parse_head(struct probe_parser *parser, struct probe_definition *definition)
{
    if (!parser->rest.length || !strchr("prf", *parser->rest.start))
        return refuse(parser, "A definition starts with p, r or f");
    definition->kind = *parser->rest.start;
    definition->is_return = definition->kind == 'r';
    parser->rest = span_after(parser->rest, 1);
    /* Skips MAXACTIVE, the kernel's limit on calls in flight, which ftrail does not need. */
    take_number(parser, &(uint64_t){0});
    if (take(parser, ":") &&
        !((span_find(parser->rest, '/') == parser->rest.length ||
           (take_event_name(parser, definition->system) && (take(parser, "/") || !parser->rest.length))) &&
          take_event_name(parser, definition->name)))
        return refuse(parser, "A name must be a C identifier of up to 63 characters");
    return !parser->rest.length || refuse(parser, "Expected p:[GROUP/]EVENT, and then a function");
}

static bool drop_suffix(struct span *text, const char *suffix)
{
    bool has_it =
        text->length > strlen(suffix) && span_is(span_after(*text, text->length - strlen(suffix)), suffix);
    text->length -= has_it ? strlen(suffix) : 0;
    return has_it;
}

static bool parse_target(struct probe_parser *parser, struct probe_definition *definition)
{
    struct span word = parser->rest;
    definition->is_return |= drop_suffix(&word, "%return");
    drop_suffix(&word, "+0");
    size_t colon = span_find(word, ':');
    bool has_module = colon + 1 < word.length && word.start[colon + 1] != ':' &&
                      !(colon >= 4 && span_starts_with(span_after(word, colon - 4), "[abi:"));
    definition->target = (struct probe_target){{word.start, has_module ? colon : 0},
                                               span_after(word, has_module ? colon + 1 : 0)};
    if (!word.length)
        return refuse(parser, "Probe point is not specified");
    if (probe_is_for_usdt(definition->target) && definition->is_return)
        return refuse(parser, "A USDT probe is one place, and has no return");
    parser->rest = span_after(word, span_find(word, '+'));
    if (parser->rest.length > 1 && is_digit(parser->rest.start[1]) && !span_starts_with(parser->rest, "+0x"))
        return refuse(parser, "Only a function's entry and return can be probed");
    return true;
}

static const char *default_system(const struct probe_definition *definition)
{
    if (definition->kind == 'f')
        return "fprobes";
    bool is_path = span_find(definition->target.module, '/') < definition->target.module.length;
    return is_path ? "uprobes" : "kprobes";
}

static void give_default_names(struct probe_definition *definition)
{
    struct span function = definition->target.function;
    if (!*definition->system)
        snprintf(definition->system, PROBE_NAME_BYTES, "%s", default_system(definition));
    if (*definition->name)
        return;
    int length = (int)min_u64(function.length, PROBE_NAME_BYTES - sizeof "__entry");
    if (definition->kind == 'f')
        snprintf(definition->name, PROBE_NAME_BYTES, "%.*s__%s", length, function.start,
                 definition->is_return ? "exit" : "entry");
    else
        snprintf(definition->name, PROBE_NAME_BYTES, "%c_%.*s_0", definition->is_return ? 'r' : 'p', length,
                 function.start);
    for (char *at = definition->name; *at; at++)
        *at = (char)(is_word_character(*at) ? *at : '_');
}

int probe_parse(struct probe_definition *definition, struct span line, struct probe_failure *failure)
{
    definition->system[0] = definition->name[0] = '\0';
    definition->fetch_count = 0;
    struct probe_parser parser = {failure, .rest = probe_take_word(&line)};
    if (!parse_head(&parser, definition))
        return -EINVAL;
    parser.rest = probe_take_word(&line);
    if (!parse_target(&parser, definition))
        return -EINVAL;
    give_default_names(definition);
    int count = probe_is_for_usdt(definition->target)
                    ? fetches_parse_for_usdt(definition->fetches, line, failure)
                    : fetches_parse(definition->fetches, line, definition->is_return, failure);
    if (count < 0)
        return count;
    definition->fetch_count = (size_t)count;
    return 0;
}

bool probe_list_next(const char **list, struct probe_definition *definition, struct span *written)
{
    for (struct span line; glob_list_next(list, &line);) {
        size_t tab = span_find(line, '\t');
        *written = span_after(line, min_u64(tab + 1, line.length));
        if (probe_parse(definition, (struct span){line.start, tab}, &(struct probe_failure){0}) == 0)
            return true;
    }
    return false;
}

uint64_t probe_file_start(const Elf64_Phdr *segments, size_t count, uint64_t address)
{
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_LOAD && address - segments[i].p_vaddr < segments[i].p_memsz)
            return segments[i].p_vaddr - segments[i].p_offset;
    return 0;
}

bool probe_is_for_usdt(struct probe_target target)
{
    return span_starts_with(target.module, USDT_PREFIX) &&
           span_find(target.module, '/') == target.module.length;
}

bool probe_selects_usdt(struct probe_target target, const struct event_format *format)
{
    return (format->head->flags & EVENT_IS_USDT) && span_is(target.module, format->system) &&
           span_is(target.function, format->name);
}

bool probe_is_for_module(struct probe_target target, const char *module)
{
    char path[4 * MODULE_NAME_BYTES];
    char name[MODULE_NAME_BYTES];
    snprintf(path, sizeof path, "%.*s", (int)target.module.length, target.module.start);
    module_name(path, name);
    return !*name || strcmp(name, module) == 0;
}

bool probe_selects(struct probe_target target, const struct function_name *name, uint64_t address)
{
    struct probe_parser number = {.rest = target.function};
    uint64_t wanted;
    const char *alias = name->library[0] ? NULL : name->module_alias;
    if (!probe_is_for_module(target, name->module) && !(alias && probe_is_for_module(target, alias)))
        return false;
    return span_starts_with(target.function, "0x")
               ? take_number(&number, &wanted) && !number.rest.length && wanted == address
               : name_matches(name, target.function, MATCH_FUNCTION);
}
