#include "event/event_sites.h"

#include "event/marker_format.h"
#include "event/tokens.h"

#include <errno.h>
#include <stdio.h>

/* What the macros of ftrail/fields.h add, so that TP_printk compiles. */
#define DATA_PREFIX "ftrail_data_"
#define SYMBOLS_OPENING "__extension__(ftrail_symbols){"

_Static_assert(sizeof(struct ftrail_site) == 56 && sizeof(struct ftrail_field) == 8 &&
                   sizeof(struct ftrail_gate) == 8 && sizeof(struct ftrail_module) == 64,
               "built programs have these layouts");

struct site_table site_table_of_file(const struct elf_file *file)
{
    const Elf64_Shdr *section = elf_section_named(file, "ftrail_sites");
    struct cursor bytes = elf_section_bytes(file, section);
    if (!bytes.at || (uintptr_t)bytes.at % _Alignof(struct ftrail_site))
        return (struct site_table){0};
    return (struct site_table){(const struct ftrail_site *)bytes.at,
                               cursor_left(&bytes) / sizeof(struct ftrail_site), file, section->sh_addr};
}

struct cursor site_part(const struct site_table *table, const int32_t *offset)
{
    uint64_t target = (uintptr_t)offset + (uint64_t)(int64_t)*offset;
    return table->file ? elf_bytes_at(table->file, table->address + target - (uintptr_t)table->sites, PF_R)
                       : cursor_over((const void *)target, EVENT_FORMAT_MAX_BYTES);
}

/* Takes the next string from `texts`. The result is always followed by a NUL. */
static struct span take_string(struct cursor *texts)
{
    struct span text = {(const char *)texts->at, cursor_left(texts)};
    text.length = span_find(text, '\0');
    return cursor_take(texts, text.length + 1) ? text : span_of("");
}

static struct span first_string(const struct site_table *table, const int32_t *offset)
{
    struct cursor texts = site_part(table, offset);
    return take_string(&texts);
}

/*
 * Finds the site that gives an enumerator's value, preferring one in the event's own system. Returns NULL if
 * there is none, or if several give different values, as they may in different C++ namespaces.
 */
static const struct ftrail_site *find_enumerator(const struct site_table *table, struct span system,
                                                 struct span name)
{
    const struct ftrail_site *found[2] = {NULL, NULL};
    bool disagree[2] = {false, false};
    for (size_t i = 0; i < table->count; i++) {
        const struct ftrail_site *site = &table->sites[i];
        if (site->type != FTRAIL_SITE_ENUM || !spans_equal(name, first_string(table, &site->text)))
            continue;
        bool is_own = spans_equal(system, first_string(table, &site->names));
        disagree[is_own] |= found[is_own] && found[is_own]->value != site->value;
        found[is_own] = site;
    }
    bool has_own = found[true] != NULL;
    return disagree[has_own] ? NULL : found[has_own];
}

static void append_word(struct format_builder *builder, const struct site_table *table, struct span system,
                        struct span word)
{
    const struct ftrail_site *enumerator = NULL;
    char number[32];
    if (span_is(word, "__entry"))
        word = span_of("REC");
    else if (span_starts_with(word, DATA_PREFIX))
        word = span_after(word, sizeof DATA_PREFIX - 1);
    else if (!span_starts_with(word, "__get_") && (enumerator = find_enumerator(table, system, word)))
        word = (struct span){number,
                             (size_t)snprintf(number, sizeof number, "%lld", (long long)enumerator->value)};
    builder_append(builder, word);
}

/* Respells TP_printk's arguments as the kernel's format files have them. */
static void append_arguments(struct format_builder *builder, const struct site_table *table,
                             struct span system, struct span arguments)
{
    const char *end = arguments.start + arguments.length;
    size_t braces = 0;
    bool is_member = false;
    builder_append(builder, span_of(arguments.length ? ", " : ""));
    for (const char *at = arguments.start; at < end;) {
        const char *blanks = at;
        struct token token = token_next(&at);
        /* The macros end the text with a comma, which is left out. */
        if (at == end)
            break;
        builder_append(builder, span_between(blanks, token.text.start));
        if (span_starts_with(span_between(token.text.start, end), SYMBOLS_OPENING)) {
            at = token.text.start + sizeof SYMBOLS_OPENING - 1;
        } else if (token.type == TOKEN_WORD && !is_member) {
            append_word(builder, table, system, token.text);
        } else if (braces || !span_is(token.text, "}")) {
            builder_append(builder, token.text);
            braces += span_is(token.text, "{");
            braces -= span_is(token.text, "}");
        }
        is_member = span_is(token.text, "->") || span_is(token.text, ".");
    }
}

static void describe_event(struct format_builder *builder, const struct site_table *table,
                           const struct ftrail_site *site, struct span system)
{
    struct cursor fields = site_part(table, &site->detail);
    struct cursor texts = site_part(table, &site->text);
    for (struct ftrail_field field;
         cursor_read(&fields, sizeof field, &field) && field.kind && !builder->failed;) {
        struct span type = take_string(&texts);
        builder_add_field(builder, field, type, take_string(&texts));
    }
    struct span arguments = take_string(&texts);
    builder_begin_print(builder, take_string(&texts));
    append_arguments(builder, table, system, arguments);
    builder->failed |= fields.failed || texts.failed;
}

int site_describe(const struct site_table *table, const struct ftrail_site *site,
                  struct format_buffer *buffer, struct event_format *format)
{
    struct cursor names = site_part(table, &site->names);
    struct span system = take_string(&names);
    struct span name = take_string(&names);
    if (names.failed || site->version != FTRAIL_SITE_VERSION || !site_is_event(site))
        return -EINVAL;
    bool is_printk = site->type == FTRAIL_SITE_PRINTK;
    struct format_builder builder;
    builder_begin(&builder, buffer, system, is_printk ? first_string(table, &site->detail) : name);
    builder.head.flags = is_printk ? EVENT_IS_PRINTK : 0;
    if (site->type == FTRAIL_SITE_EVENT)
        describe_event(&builder, table, site, system);
    else
        marker_describe(&builder, first_string(table, &site->text).start, (uint64_t)site->value);
    return builder_end(&builder, format);
}
