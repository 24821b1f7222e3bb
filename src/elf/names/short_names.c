#include "elf/names/short_names.h"

#include <string.h>

/* Deeper lists are copied as they are, which bounds both the stack and the time. */
#define DEEPEST_SIMPLIFIED 32
#define DEEPEST_KEPT 4

static char *put(char *out, struct span text)
{
    return (char *)memmove(out, text.start, text.length) + text.length;
}

/* The length of the first of the words that starts `text`, or 0. */
static size_t first_prefix(struct span text, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (span_starts_with(text, words[i]))
            return strlen(words[i]);
    return 0;
}

/*
 * Returns the length of an operator's name at `at`, such as "operator<<", or 0. Its signs must not be taken
 * for brackets or commas.
 */
static size_t operator_length(struct span text, size_t at)
{
    static const char *const signs[] = {"<=>", "<<=", ">>=", "->*", "<< ", "<<", ">>", "<=", ">=",
                                        "->",  "< ",  "<",   ">",   "()",  "[]", ",",  "=="};
    const size_t word = sizeof "operator" - 1;
    if (text.start[at] != 'o' || (at && is_word_character(text.start[at - 1])) ||
        !span_starts_with(span_after(text, at), "operator"))
        return 0;
    return word + first_prefix(span_after(text, at + word), signs, COUNT_OF(signs));
}

/* Returns the length of the template argument that starts `text`, up to a comma or the end of its list. */
static size_t argument_length(struct span text)
{
    size_t lists = 0;
    size_t parentheses = 0;
    for (size_t at = 0; at < text.length; at++) {
        char c = text.start[at];
        size_t skipped = c == 'o' ? operator_length(text, at) : 0;
        if (skipped) {
            at += skipped - 1;
        } else if (c == '(' || c == ')') {
            parentheses = c == '(' ? parentheses + 1 : excess_over(parentheses, 1);
        } else if (!parentheses && c == '<') {
            /* "(a)<(b)" is a comparison. */
            lists += !(at && text.start[at - 1] == ')' && span_starts_with(span_after(text, at), "<("));
        } else if (!parentheses && (c == ',' || (c == '>' && !(at && text.start[at - 1] == '-')))) {
            if (!lists)
                return at;
            lists -= c == '>';
        }
    }
    return text.length;
}

size_t argument_list_length(struct span text)
{
    for (size_t at = 0; at < text.length; at += 1 + argument_length(span_after(text, at + 1)))
        if (text.start[at] == '>')
            return at + 1;
    return 0;
}

size_t abi_tag_length(struct span text)
{
    size_t length = strlen("[abi:");
    if (!span_starts_with(text, "[abi:"))
        return 0;
    while (length < text.length && is_word_character(text.start[length]))
        length++;
    return length < text.length && text.start[length] == ']' ? length + 1 : 0;
}

/*
 * Returns the number of bytes before the next list of template arguments. The "<" that starts Rust's "<T as
 * Trait>::f" does not open such a list.
 */
static size_t length_before_list(struct span text)
{
    size_t operator_end = 0;
    for (size_t at = 0; at < text.length; at++) {
        size_t skipped = text.start[at] == 'o' ? operator_length(text, at) : 0;
        if (skipped) {
            operator_end = at + skipped;
            at = operator_end - 1;
        } else if (text.start[at] == '<' && at) {
            char before = text.start[at - 1];
            if (at == operator_end || is_word_character(before) || strchr("]:=+-*/", before))
                return at;
        }
    }
    return text.length;
}

static char *put_plain(char *out, struct span text)
{
    static const char *const inline_namespaces[] = {"::__cxx11::", "::__1::", "::__ndk1::", "::_V2::"};
    for (size_t at = 0; at < text.length;) {
        struct span rest = span_after(text, at);
        size_t skipped = 0;
        if (*rest.start == '[')
            skipped = abi_tag_length(rest);
        else if (*rest.start == ':' && rest.length > 2 && rest.start[2] == '_')
            skipped = excess_over(first_prefix(rest, inline_namespaces, COUNT_OF(inline_namespaces)), 2);
        if (!skipped)
            *out++ = *rest.start;
        at += skipped ? skipped : 1;
    }
    return out;
}

/* "vector" if `text` ends in "std::vector"; else empty. */
static struct span standard_template(struct span text)
{
    const size_t prefix = sizeof "std::" - 1;
    size_t start = text.length;
    while (start && is_word_character(text.start[start - 1]))
        start--;
    bool is_standard = start >= prefix && span_starts_with(span_after(text, start - prefix), "std::") &&
                       (start == prefix || strchr(" <(", text.start[start - prefix - 1]));
    return span_after(text, is_standard ? start : text.length);
}

/* How many of a standard template's arguments have no default; 0 for a template that is not known. */
static size_t required_arguments(struct span name)
{
    static const char *const with_one[] = {"vector",        "deque",      "list",
                                           "forward_list",  "set",        "multiset",
                                           "unordered_set", "unique_ptr", "unordered_multiset"};
    static const char *const with_two[] = {"map", "multimap", "unordered_map", "unordered_multimap"};
    for (size_t i = 0; name.length && i < COUNT_OF(with_one); i++)
        if (span_is(name, with_one[i]))
            return 1;
    for (size_t i = 0; name.length && i < COUNT_OF(with_two); i++)
        if (span_is(name, with_two[i]))
            return 2;
    return span_starts_with(name, "basic_");
}

/*
 * Whether `argument` is the default for a standard template whose first argument is `first`. Both have been
 * simplified already.
 */
static bool is_default(struct span argument, struct span first)
{
    static const char *const of_first[] = {"std::char_traits<", "std::less<", "std::hash<", "std::equal_to<",
                                           "std::default_delete<"};
    size_t prefix = first_prefix(argument, of_first, COUNT_OF(of_first));
    if (prefix)
        return argument.length == prefix + first.length + 1 &&
               spans_equal((struct span){argument.start + prefix, first.length}, first);
    return span_starts_with(argument, "std::allocator<");
}

static struct span without_defaults(struct span arguments, size_t required)
{
    struct span first = {arguments.start, argument_length(arguments)};
    size_t kept = first.length;
    for (size_t at = first.length, count = 1; at + 2 < arguments.length; count++) {
        struct span argument = span_after(arguments, at + 2);
        argument.length = argument_length(argument);
        at += 2 + argument.length;
        if (count < required || !is_default(argument, first))
            kept = at;
    }
    return (struct span){arguments.start, kept};
}

/* Ends the list whose simplified `arguments` follow `name` and a "<". Returns the new end. */
static char *close_list(struct span name, struct span arguments)
{
    size_t required = required_arguments(name);
    if (required)
        arguments = without_defaults(arguments, required);
    bool is_wide = span_is(arguments, "wchar_t");
    if (span_starts_with(name, "basic_") && (is_wide || span_is(arguments, "char")))
        return put(put((char *)name.start, span_of(is_wide ? "w" : "")), span_after(name, strlen("basic_")));
    return put((char *)arguments.start + arguments.length, span_of(">"));
}

static char *simplify(char *out, struct span text, unsigned depth)
{
    const char *start = out;
    for (;;) {
        size_t plain = length_before_list(text);
        out = put_plain(out, (struct span){text.start, plain});
        text = span_after(text, plain);
        size_t list = depth < DEEPEST_SIMPLIFIED ? argument_list_length(text) : 0;
        if (!list)
            return put(out, text);
        struct span name = standard_template(span_between(start, out));
        struct span inner = {text.start + 1, list - 2};
        inner.length -= inner.length && inner.start[inner.length - 1] == ' ';
        *out++ = '<';
        out = close_list(name, span_between(out, simplify(out, inner, depth + 1)));
        text = span_after(text, list);
    }
}

size_t name_simplify(struct span name, char *out)
{
    return (size_t)(simplify(out, name, 0) - out);
}

static char *collapse(char *out, struct span text, unsigned kept_depth)
{
    for (;;) {
        size_t plain = length_before_list(text);
        out = put(out, (struct span){text.start, plain});
        text = span_after(text, plain);
        size_t list = argument_list_length(text);
        if (!list)
            return put(out, text);
        if (list <= strlen(ANY_ARGUMENTS))
            out = put(out, (struct span){text.start, list});
        else if (!kept_depth)
            out = put(out, span_of(ANY_ARGUMENTS));
        else
            out =
                put(collapse(put(out, span_of("<")), (struct span){text.start + 1, list - 2}, kept_depth - 1),
                    span_of(">"));
        text = span_after(text, list);
    }
}

size_t name_collapse(struct span name, size_t width, char *out)
{
    size_t length = (size_t)(put(out, name) - out);
    for (unsigned depth = DEEPEST_KEPT + 1; length > width && depth-- > 0;)
        length = (size_t)(collapse(out, name, depth) - out);
    return length;
}

static size_t part_length(struct span suffix)
{
    size_t length = 1;
    while (length < suffix.length && suffix.start[length] != '.' && suffix.start[length] != '@')
        length++;
    return length;
}

static bool is_numbered(struct span suffix)
{
    size_t length = suffix.length && *suffix.start == '.' ? part_length(suffix) : 0;
    for (size_t at = 1; at < length; at++)
        if (!is_digit(suffix.start[at]))
            return false;
    return length > 1;
}

static enum suffix_kind kind_of(struct span word)
{
    static const struct {
        const char *word;
        enum suffix_kind kind;
    } known[] = {
        {".llvm", SUFFIX_RENAMES},       {".lto_priv", SUFFIX_RENAMES}, {".__uniq", SUFFIX_RENAMES},
        {".localalias", SUFFIX_RENAMES}, {".constprop", SUFFIX_COPIES}, {".isra", SUFFIX_COPIES},
        {".specialized", SUFFIX_COPIES}, {".argprom", SUFFIX_COPIES},   {".argelim", SUFFIX_COPIES},
        {".clone", SUFFIX_COPIES},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (span_is(word, known[i].word))
            return known[i].kind;
    /* LLVM adds a bare number to a specialization, and to the second of two functions with the same name. */
    return is_numbered(word) ? SUFFIX_COPIES : SUFFIX_SPLITS;
}

struct span suffix_take(struct span *suffix, enum suffix_kind *kind)
{
    bool is_version = *suffix->start == '@';
    struct span part = {suffix->start, is_version ? suffix->length : part_length(*suffix)};
    *kind = is_version ? SUFFIX_RENAMES : kind_of(part);
    if (!is_numbered(part) && is_numbered(span_after(*suffix, part.length)))
        part.length += part_length(span_after(*suffix, part.length));
    *suffix = span_after(*suffix, part.length);
    return part;
}

size_t suffix_without(struct span suffix, unsigned kinds, char *out)
{
    char *end = out;
    while (suffix.length) {
        enum suffix_kind kind;
        struct span part = suffix_take(&suffix, &kind);
        if (!(kind & kinds))
            end = put(end, part);
    }
    return (size_t)(end - out);
}
