#include "probe/spelling.h"

#include "probe/code/class_copying.h"
#include "probe/code/memory_use.h"
#include "probe/sequences.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A struct that has more fields than this is not fetched whole. */
#define MOST_MEMBERS 8
#define TOO_MANY_MEMBERS "A struct of more than 8 values cannot be fetched whole; name a member"
#define NOT_TEXT "Only characters and std::string are text; name a member, or use +0(...):string"

void spelling_truncate(struct value_spelling *spelling, size_t count)
{
    while (spelling->fetches.count > count) {
        struct spelt_fetch *fetch = &spelling->fetches.items[--spelling->fetches.count];
        free(fetch->suffix);
        free(fetch->text);
    }
}

void spelling_deinit(struct value_spelling *spelling)
{
    spelling_truncate(spelling, 0);
    free(spelling->fetches.items);
}

static bool may_be_stale(const struct value_spelling *spelling, const struct operand *value, const char *text)
{
    AUTO_FREE struct fetch *fetch = allocate_zeroed(FETCH_LIMIT, sizeof *fetch);
    if (fetches_parse(fetch, span_of(text), spelling->is_return, &(struct probe_failure){0}) != 1 ||
        fetch->may_be_stale)
        return false;
    const struct fetch count = {.value = fetch->count,
                                .size = fetch->count.bytes ? fetch->count.bytes : sizeof(uint64_t)};
    /* For a return, this word was copied at the entry. */
    if (value->is_on_stack && !fetch->value.step_count)
        return memory_may_be_stale(spelling->callee, fetch, 0, false);
    return (fetch->value.step_count > value->sure_reads &&
            memory_may_be_stale(spelling->callee, fetch, value->variable, spelling->is_return)) ||
           (count.value.step_count > value->sure_reads &&
            memory_may_be_stale(spelling->callee, &count, value->variable, spelling->is_return));
}

static void add_fetch(struct value_spelling *spelling, const struct operand *value, const char *suffix,
                      const char *text)
{
    ARRAY_PUSH(spelling->fetches, (struct spelt_fetch){string_copy(suffix), string_copy(text),
                                                       .may_be_stale = may_be_stale(spelling, value, text)});
}

void spell_as_written(struct value_spelling *spelling, const struct operand *value, const char *text)
{
    add_fetch(spelling, value, "", text);
}

static void add_typed(struct value_spelling *spelling, struct operand value, const char *suffix,
                      const char *type)
{
    operand_load(&value);
    AUTO_FREE char *text = string_format("%s:%s", value.base, type);
    add_fetch(spelling, &value, suffix, text);
}

/* Goes on to the word at `offset` in the value. */
static const char *enter_word(struct operand *value, uint64_t offset)
{
    value->offset += (int64_t)offset;
    return operand_settle(value, sizeof(uint64_t));
}

static const char *add_sequence(struct value_spelling *spelling, struct operand value, const char *suffix,
                                struct sequence sequence)
{
    struct operand count = value;
    if (sequence.layout == SEQUENCE_OF_LIBCXX && value.is_in_memory) {
        add_typed(spelling, value, suffix, LIBCXX_STRING_TYPE);
        return NULL;
    }
    const char *reason =
        sequence.layout == SEQUENCE_OF_LIBCXX ? NO_SURE_PLACE : enter_word(&value, sequence.pointer_offset);
    if (!reason && sequence.layout == SEQUENCE_COUNTED)
        reason = enter_word(&count, sequence.count_offset);
    if (reason)
        return reason;
    operand_dereference(&value);
    operand_load(&count);
    AUTO_FREE char *item = sequence.is_text ? string_copy("char") : type_of_items(&sequence.item);
    AUTO_FREE char *type = string_format("%s[%s]", item, count.base);
    add_typed(spelling, value, suffix, sequence.layout == SEQUENCE_COUNTED ? type : "string");
    /* Only the first items are recorded, so a slice has its length too. */
    AUTO_FREE char *length = string_format("%s_len", suffix);
    if (!sequence.is_text)
        add_typed(spelling, count, length, "u64");
    return NULL;
}

/* An array of one character or none usually stands for a longer one at the end of a struct. */
static const char *add_characters(struct value_spelling *spelling, struct operand value, const char *suffix)
{
    uint64_t size = dwarf_tag(&value.type) == DW_TAG_array_type ? size_of(&value.type) : 0;
    AUTO_FREE char *bounded = string_format("string[\\%" PRIu64 "]", size);
    add_typed(spelling, value, suffix, size > 1 ? bounded : "string");
    return NULL;
}

static bool holds_bytes(Dwarf_Die type)
{
    return (dwarf_tag(&type) != DW_TAG_array_type || type_of(&type, &type)) && is_word(&type) &&
           size_of(&type) == 1;
}

static const char *add_text(struct value_spelling *spelling, struct operand value)
{
    bool is_address = is_word(&value.type) && size_of(&value.type) == sizeof(void *) && !value.bit_count;
    if (is_address) {
        operand_dereference(&value);
        if (!is_pointer(&value.type) || !type_of(&value.type, &value.type)) {
            add_typed(spelling, value, "", "string");
            return NULL;
        }
    }
    struct sequence sequence;
    if (sequence_of(&value.type, &sequence) && (sequence.is_text || size_of(&sequence.item) == 1)) {
        sequence.is_text = true;
        return add_sequence(spelling, value, "", sequence);
    }
    if (!value.is_in_memory && !is_aggregate(&value.type))
        return "This is not text";
    return holds_bytes(value.type) ? add_characters(spelling, value, "") : NOT_TEXT;
}

static const char *add_own(struct value_spelling *spelling, struct operand value, const char *suffix,
                           unsigned depth);

/* A member that cannot be fetched keeps its place. */
static void add_part(struct value_spelling *spelling, struct operand part, const char *suffix, unsigned depth)
{
    size_t first = spelling->fetches.count;
    const char *reason = add_own(spelling, part, suffix, depth + 1);
    if (!reason)
        return;
    spelling_truncate(spelling, first);
    ARRAY_PUSH(spelling->fetches,
               (struct spelt_fetch){string_copy(suffix), string_copy(UNKNOWN_VALUE), .refusal = reason});
}

/* A base class and the class may have members of one name, and Rust's names may have any characters. */
static char *suffix_of_member(const struct value_spelling *spelling, const char *suffix, const char *name)
{
    char *own = string_format("%s.%s", suffix, member_name(name));
    for (char *at = own + strlen(suffix) + 1; *at; at++)
        *at = (char)(is_word_character(*at) ? *at : '_');
    for (size_t i = 0; i < spelling->fetches.count; i++) {
        const char *other = spelling->fetches.items[i].suffix;
        if (span_is((struct span){other, min_u64(strlen(other), strlen(own))}, own) &&
            !is_word_character(other[strlen(own)])) {
            AUTO_FREE char *taken = own;
            return string_format("%s_%zu", taken, spelling->fetches.count + 1);
        }
    }
    return own;
}

static const char *add_members(struct value_spelling *spelling, struct operand value, const char *suffix,
                               unsigned depth)
{
    if (dwarf_tag(&value.type) == DW_TAG_union_type)
        return "A union cannot be fetched whole; name a member";
    if (dwarf_hasattr(&value.type, DW_AT_declaration) || depth >= MOST_NESTING)
        return UNDEFINED_STRUCT;
    Dwarf_Die member;
    Dwarf_Die inner;
    FOR_EACH_CHILD (member, &value.type) {
        if (dwarf_tag(&member) == DW_TAG_variant_part)
            return "An enum that holds data cannot be fetched";
        if (!is_class_part(&member, &inner) || dwarf_hasattr(&member, DW_AT_artificial) || is_empty(&inner))
            continue;
        struct operand part = value;
        if (!operand_enter(&part, &member, inner))
            return "A class with a virtual base cannot be fetched whole; name a member";
        const char *name = dwarf_diename(&member);
        bool is_inline = !name && dwarf_tag(&inner) != DW_TAG_union_type;
        AUTO_FREE char *own = suffix_of_member(spelling, suffix, name ? name : "union");
        const char *reason = is_inline ? add_members(spelling, part, suffix, depth + 1) : NULL;
        if (!is_inline)
            add_part(spelling, part, own, depth);
        if (reason || spelling->fetches.count > MOST_MEMBERS)
            return reason ? reason : TOO_MANY_MEMBERS;
    }
    return NULL;
}

static const char *add_struct(struct value_spelling *spelling, struct operand value, const char *suffix,
                              unsigned depth)
{
    size_t first = spelling->fetches.count;
    const char *reason = add_members(spelling, value, suffix, depth);
    if (reason || spelling->fetches.count == first)
        return reason ? reason : "This struct has no members";
    for (size_t i = first; i < spelling->fetches.count; i++)
        if (!spelling->fetches.items[i].refusal)
            return NULL;
    return spelling->fetches.items[first].refusal;
}

static const char *add_array(struct value_spelling *spelling, struct operand value, const char *suffix,
                             unsigned depth)
{
    Dwarf_Die item;
    if (!type_of(&value.type, &item) || !is_scalar(&item) || dwarf_hasattr(&value.type, DW_AT_GNU_vector))
        return why_not_fetched(&value.type);
    uint64_t count = size_of(&value.type) / size_of(&item);
    if (value.is_in_memory && is_plain_char(&item))
        return add_characters(spelling, value, suffix);
    if (!count)
        return "This array has no known length; give it a type, such as u8[4]";
    if (value.is_in_memory) {
        AUTO_FREE char *name = type_of_items(&item);
        AUTO_FREE char *type = string_format("%s[%" PRIu64 "]", name, min_u64(count, FETCH_MAX_ITEMS));
        add_typed(spelling, value, suffix, type);
        return NULL;
    }
    if (!value.is_in_pieces || count > MOST_MEMBERS)
        return "Of an array in registers, 8 items can be fetched at most";
    /* In registers, each item is fetched by itself. */
    value.type = item;
    for (uint64_t i = 0; i < count; i++, value.offset += (int64_t)size_of(&item)) {
        AUTO_FREE char *own = string_format("%s.%" PRIu64, suffix, i);
        add_part(spelling, value, own, depth);
    }
    return NULL;
}

/* Characters that come with a length need have no NUL. */
static char *type_of_string(const struct operand *value)
{
    struct operand length = {0};
    if (!value->length || operand_of_parameter(value->length, value->is_at_return, &length))
        return string_copy(NULLABLE_STRING_TYPE);
    operand_load(&length);
    AUTO_FREE char *type = type_of_items(&length.type);
    return string_format(NULLABLE_STRING_TYPE "[%s:%s]", length.base, type);
}

/* C++ and Rust pass a string by reference as a matter of course, so that stands for the string. */
static bool refers_to_sequence(Dwarf_Die *type, Dwarf_Die *target, struct sequence *sequence)
{
    const char *name = dwarf_diename(type);
    return (is_reference(type) || (is_pointer(type) && name && *name == '&')) && type_of(type, target) &&
           sequence_of(target, sequence);
}

static const char *add_own(struct value_spelling *spelling, struct operand value, const char *suffix,
                           unsigned depth)
{
    struct sequence sequence;
    Dwarf_Die target;
    if (sequence_of(&value.type, &sequence))
        return add_sequence(spelling, value, suffix, sequence);
    if (is_aggregate(&value.type))
        return add_struct(spelling, value, suffix, depth);
    if (dwarf_tag(&value.type) == DW_TAG_array_type)
        return add_array(spelling, value, suffix, depth);
    const char *reason =
        is_scalar(&value.type) ? operand_settle(&value, size_of(&value.type)) : why_not_fetched(&value.type);
    if (reason)
        return reason;
    if (refers_to_sequence(&value.type, &target, &sequence)) {
        operand_dereference(&value);
        return add_sequence(spelling, value, suffix, sequence);
    }
    bool is_string = dwarf_tag(&value.type) == DW_TAG_pointer_type && type_of(&value.type, &target) &&
                     is_plain_char(&target);
    AUTO_FREE char *type = is_string
                               ? type_of_string(&value)
                               : type_of_number((struct typed_value){value.type, value.bit_count,
                                                                     value.bit_offset, value.is_in_memory});
    if (is_string)
        operand_dereference(&value);
    add_typed(spelling, value, suffix, type);
    return NULL;
}

static const char *add_asked(struct value_spelling *spelling, struct operand value, struct span asked)
{
    if (span_is(asked, "string") || span_is(asked, "ustring"))
        return add_text(spelling, value);
    size_t bracket = span_find(asked, '[');
    bool has_count = bracket + 1 < asked.length && !is_digit(asked.start[bracket + 1]);
    AUTO_FREE char *type = NULL;
    if (has_count || span_is(asked, NULLABLE_STRING_TYPE)) {
        if (is_word(&value.type) && size_of(&value.type) == sizeof(void *))
            operand_dereference(&value);
        else if (!value.is_in_memory || dwarf_tag(&value.type) != DW_TAG_array_type)
            return "This is neither a pointer nor an array";
        type = string_format("%.*s", (int)asked.length, asked.start);
        add_typed(spelling, value, "", type);
        return NULL;
    }
    const char *reason =
        type_as_asked((struct typed_value){value.type, value.bit_count, value.bit_offset, value.is_in_memory},
                      asked, &type);
    /* The user may take the start of a struct for a number. */
    if (!reason)
        reason = operand_settle(&value, min_u64(size_of(&value.type), strtoul(type + 1, NULL, 10) / 8));
    if (!reason)
        add_typed(spelling, value, "", type);
    return reason;
}

const char *spell_value(struct value_spelling *spelling, struct operand value, struct span asked)
{
    const char *reason = asked.length ? add_asked(spelling, value, asked) : add_own(spelling, value, "", 0);
    if (reason)
        spelling_truncate(spelling, 0);
    return reason;
}

char *spelling_words(const struct value_spelling *spelling, struct span name, bool with_stale_marks)
{
    char *words = string_copy("");
    for (size_t i = 0; i < spelling->fetches.count; i++) {
        const struct spelt_fetch *fetch = &spelling->fetches.items[i];
        AUTO_FREE char *earlier = words;
        words = string_format("%s %.*s%s%s%s%s", earlier, (int)name.length, name.start, fetch->suffix,
                              name.length ? "=" : "", fetch->text,
                              with_stale_marks && fetch->may_be_stale ? "?" : "");
    }
    return words;
}

bool spelling_fits(const struct value_spelling *spelling, const char *name, const char *list)
{
    AUTO_FREE struct fetch *fetches = allocate_zeroed(FETCH_LIMIT, sizeof *fetches);
    AUTO_FREE char *words = spelling->fetches.count ? spelling_words(spelling, span_of(name), false)
                                                    : string_format(" %s=" UNKNOWN_VALUE, name);
    AUTO_FREE char *longer = string_format("%s%s", list, words);
    return fetches_parse(fetches, span_of(longer), spelling->is_return, &(struct probe_failure){0}) >= 0;
}

const char *spell_parameter(struct value_spelling *spelling, const struct parameters *parameters,
                            size_t index, const char *list, char **name)
{
    const struct parameter *parameter = &parameters->items[index];
    struct operand value = {0};
    const char *reason = operand_of_parameter(parameter, spelling->is_return, &value);
    if (!reason) {
        operand_follow_reference(&value);
        reason = spell_value(spelling, value, span_of(""));
    }
    /* The parameters of a pack share one name, or have none. */
    bool is_named = parameter->name && spelling_fits(spelling, parameter->name, list);
    *name = is_named ? string_copy(parameter->name) : string_format("param%zu", index + 1);
    if (reason || is_named || spelling_fits(spelling, *name, list))
        return reason;
    spelling_truncate(spelling, 0);
    if (parameter->name && spelling_fits(spelling, parameter->name, "")) {
        free(*name);
        *name = string_copy(parameter->name);
    }
    return "The event has no room for its fields";
}
