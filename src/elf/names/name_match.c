#include "elf/names/name_match.h"

#include "elf/names/short_names.h"

#include <string.h>

/*
 * Matches `c` against the character class that starts `glob`. Returns the class's length, or 0 if it is not
 * closed.
 */
static size_t match_class(struct span glob, unsigned char c, bool *matched)
{
    const unsigned char *text = (const unsigned char *)glob.start;
    bool negated = glob.length > 1 && (text[1] == '!' || text[1] == '^');
    size_t first = negated ? 2 : 1;
    bool found = false;
    for (size_t at = first; at < glob.length; at++) {
        if (text[at] == ']' && at > first) {
            *matched = found != negated;
            return at + 1;
        }
        unsigned char low = text[at];
        if (at + 2 < glob.length && text[at + 1] == '-' && text[at + 2] != ']')
            at += 2;
        found |= c >= low && c <= text[at];
    }
    return 0;
}

/* How much of `glob` matches the one character `c`; 0 if it does not. */
static size_t match_one(struct span glob, char c)
{
    bool matched = false;
    size_t length = glob.start[0] == '[' ? match_class(glob, (unsigned char)c, &matched) : 0;
    if (length)
        return matched ? length : 0;
    if (glob.start[0] == '\\' && glob.length > 1)
        return glob.start[1] == c ? 2 : 0;
    return glob.start[0] == '?' || glob.start[0] == c;
}

bool glob_matches(struct span glob, struct span text)
{
    /* On a mismatch it is enough to backtrack to the last star, so no glob takes exponential time. */
    size_t after_star = 0;
    size_t star_text = 0;
    size_t g = 0;
    for (size_t t = 0; t < text.length;) {
        if (g < glob.length && glob.start[g] == '*') {
            after_star = ++g;
            star_text = t;
            continue;
        }
        size_t step =
            g < glob.length ? match_one((struct span){glob.start + g, glob.length - g}, text.start[t]) : 0;
        if (!step && !after_star)
            return false;
        g = step ? g + step : after_star;
        t = step ? t + 1 : ++star_text;
    }
    while (g < glob.length && glob.start[g] == '*')
        g++;
    return g == glob.length;
}

static bool visit_text(const struct function_name *name, struct span full, size_t stem_length, char *room,
                       spelling_test *test, void *context)
{
    struct span stem = {full.start, stem_length};
    struct spelling spelling = {name, span_after(full, stem_length), .stems = {stem}, .count = 1};
    if (name->symbol)
        spelling.symbol = (struct span){name->symbol, name->symbol_stem_length};
    size_t length = name_simplify(stem, room);
    if (length != stem_length) {
        memcpy(room + length, spelling.suffix.start, spelling.suffix.length);
        spelling.stems[spelling.count++] = (struct span){room, length};
    }
    return test(&spelling, context);
}

static bool visit_name(const struct function_name *name, spelling_test *test, void *context)
{
    struct whole_name whole;
    if (name->is_abridged && name->symbol && whole_name_init(&whole, name->symbol) == 0) {
        bool passed = visit_text(name, (struct span){whole.text, whole.length}, whole.stem_length,
                                 whole.spare, test, context);
        whole_name_deinit(&whole);
        return passed;
    }
    char room[NAME_MAX_BYTES];
    return visit_text(name, (struct span){name->text, name->stem_length + name->suffix_length},
                      name->stem_length, room, test, context);
}

bool name_any_spelling(const struct function_name *name, spelling_test *test, void *context)
{
    if (visit_name(name, test, context))
        return true;
    struct function_name other;
    FOR_EACH_ALIAS (alias, name->aliases) {
        function_name_init(&other, alias, name->module, name->address);
        if (visit_name(&other, test, context))
            return true;
    }
    if (name->symbol || !name->module_alias)
        return false;
    function_name_init(&other, NULL, name->module_alias, name->address);
    return visit_name(&other, test, context);
}

static struct span without_blanks(struct span text)
{
    while (text.length && *text.start == ' ')
        text = span_after(text, 1);
    return text;
}

/* Takes `piece` off the front of `word`, if it is there. Blanks are ignored in both. */
static bool take(struct span *word, struct span piece)
{
    struct span rest = *word;
    while ((piece = without_blanks(piece)).length) {
        if (!(rest = without_blanks(rest)).length || *rest.start != *piece.start)
            return false;
        rest = span_after(rest, 1);
        piece = span_after(piece, 1);
    }
    *word = rest;
    return true;
}

/* If `text` starts with something that a user may leave out of a name, returns its length; otherwise 0. */
static size_t optional_length(struct span text)
{
    static const char anonymous[] = "(anonymous namespace)::";
    if (*text.start == '(' && span_starts_with(text, anonymous))
        return strlen(anonymous);
    return *text.start == '[' ? abi_tag_length(text) : 0;
}

static bool take_stem(struct span *word, struct span stem)
{
    while (stem.length) {
        size_t step = optional_length(stem);
        if (step) {
            take(word, (struct span){stem.start, step});
        } else if (*stem.start == '<' && take(word, span_of(ANY_ARGUMENTS))) {
            if (!(step = argument_list_length(stem)))
                return false;
        } else if (!take(word, (struct span){stem.start, step = 1})) {
            return false;
        }
        stem = span_after(stem, step);
    }
    return true;
}

static bool spells(struct span word, struct span stem, struct span suffix, enum name_match how)
{
    if (!take_stem(&word, stem))
        return false;
    while (suffix.length) {
        enum suffix_kind kind;
        struct span part = suffix_take(&suffix, &kind);
        if (!take(&word, part) && kind != SUFFIX_RENAMES && how == MATCH_FUNCTION)
            return false;
    }
    return !word.length;
}

static bool matches_stem(struct span pattern, struct span stem, struct span suffix, enum name_match how)
{
    return spells(pattern, stem, suffix, how) ||
           (how == MATCH_GLOB &&
            (glob_matches(pattern, stem) ||
             (suffix.length &&
              glob_matches(pattern, (struct span){stem.start, stem.length + suffix.length}))));
}

bool spelling_matches(const struct spelling *spelling, struct span pattern, enum name_match how)
{
    const struct function_name *name = spelling->name;
    if (text_ends_in_tag(pattern)) {
        char tag[NAME_TAG_BYTES + 1];
        function_name_tag(name, tag);
        pattern.length -= NAME_TAG_BYTES;
        if (memcmp(pattern.start + pattern.length, tag, NAME_TAG_BYTES) != 0)
            return false;
        if (spells(pattern, function_name_stem(name), function_name_suffix(name), how))
            return true;
    }
    for (size_t i = 0; i < spelling->count; i++)
        if (matches_stem(pattern, spelling->stems[i], spelling->suffix, how))
            return true;
    /*
     * The mangled symbol is tried only for a pattern that starts with "_". It includes the parameters' types,
     * so a glob such as "*string*" would select far more than the user can see.
     */
    return name->symbol && pattern.length && *pattern.start == '_' &&
           matches_stem(pattern, spelling->symbol, spelling->suffix, how);
}

struct name_pattern {
    struct span pattern;
    enum name_match how;
};

static bool is_wanted(const struct spelling *spelling, void *context)
{
    const struct name_pattern *wanted = context;
    return spelling_matches(spelling, wanted->pattern, wanted->how);
}

bool name_matches(const struct function_name *name, struct span pattern, enum name_match how)
{
    return name_any_spelling(name, is_wanted, &(struct name_pattern){pattern, how});
}

bool name_is_in_module(const struct function_name *name, struct span glob)
{
    const char *alias = name->library[0] ? NULL : name->module_alias;
    return module_matches(name->module, glob) || (alias && module_matches(alias, glob));
}

bool module_matches(const char *module, struct span glob)
{
    return span_is(glob, module) || glob_matches(glob, span_of(module));
}
