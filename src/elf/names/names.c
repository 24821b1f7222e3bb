#include "elf/names/names.h"

#include "base/pages.h"
#include "elf/names/demangle.h"
#include "elf/names/short_names.h"
#include "shm/catalog.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A name that demangles to more than this is replaced by its outline (demangle_outline()). */
#define DEMANGLED_MAX_BYTES (4 * MB)
#define SUFFIX_MAX_BYTES 256

static struct span without_library(const char *symbol)
{
    const char *mark = strchr(symbol, LIBRARY_MARK);
    return mark ? span_between(symbol, mark) : span_of(symbol);
}

/*
 * Returns the symbol without its suffix. A compiler's suffix starts at a dot, and a version at "@". Rust's
 * older mangling has dots within the name too, so there the suffix starts after the hash.
 */
static struct span stem_of(struct span symbol)
{
    enum {
        HASH_BYTES = sizeof "17h0123456789abcdefE" - 1
    };
    bool nested = span_starts_with(symbol, "_ZN");
    size_t first_dot = symbol.length;
    for (size_t at = symbol.length; at > 0; at--) {
        if (at < symbol.length && symbol.start[at] != '.' && symbol.start[at] != '@')
            continue;
        first_dot = at;
        if (nested && at > HASH_BYTES && symbol.start[at - 1] == 'E' &&
            span_starts_with(span_after(symbol, at - HASH_BYTES), "17h"))
            break;
    }
    return (struct span){symbol.start, first_dot};
}

int whole_name_init(struct whole_name *name, const char *symbol)
{
    struct span all = without_library(symbol);
    struct span stem = stem_of(all);
    *name = (struct whole_name){.room = DEMANGLED_MAX_BYTES + all.length + 1};
    if (!(name->text = pages_create(2 * name->room)))
        return -ENOMEM;
    name->spare = name->text + name->room;
    size_t length = demangle(stem, name->text, DEMANGLED_MAX_BYTES);
    if (!length || length == DEMANGLED_MAX_BYTES) {
        length = demangle_outline(stem, name->text, DEMANGLED_MAX_BYTES);
        name->is_outline = length;
    }
    if (!length)
        memcpy(name->text, stem.start, length = stem.length);
    name->stem_length = length;
    name->length = length + all.length - stem.length;
    memcpy(name->text + length, all.start + stem.length, all.length - stem.length);
    name->text[name->length] = '\0';
    return 0;
}

void whole_name_deinit(struct whole_name *name)
{
    pages_destroy(name->text, 2 * name->room);
}

static void put_tag(struct span text, char tag[NAME_TAG_BYTES + 1])
{
    snprintf(tag, NAME_TAG_BYTES + 1, "#%06x",
             (unsigned)hash_address(hash_bytes(HASH_SEED, text.start, text.length), 24));
}

bool text_ends_in_tag(struct span text)
{
    if (text.length <= NAME_TAG_BYTES || text.start[text.length - NAME_TAG_BYTES] != '#')
        return false;
    for (size_t at = text.length - NAME_TAG_BYTES + 1; at < text.length; at++)
        if (digit_value(text.start[at]) == 16)
            return false;
    return true;
}

void function_name_tag(const struct function_name *name, char tag[NAME_TAG_BYTES + 1])
{
    if (name->is_abridged)
        memcpy(tag, name->text + name->stem_length + name->suffix_length, NAME_TAG_BYTES + 1);
    else
        put_tag(function_name_stem(name), tag);
}

static void end_with(struct function_name *name, struct span suffix)
{
    name->suffix_length = suffix.length;
    memcpy(name->text + name->stem_length, suffix.start, suffix.length);
    name->text[name->stem_length + suffix.length] = '\0';
}

static void put_cut(struct function_name *name, struct span stem, size_t room)
{
    static const char dots[] = "...";
    name->stem_length = min_u64(stem.length, room);
    memcpy(name->text, stem.start, name->stem_length);
    if (stem.length > room)
        memcpy(name->text + room - (sizeof dots - 1), dots, sizeof dots - 1);
}

/*
 * Shortens a name that is too long. Template arguments are dropped before anything is cut, so that the
 * function's own name, which comes last, is kept.
 */
static void abridge(struct function_name *name, struct span stem, struct span suffix)
{
    suffix.length = min_u64(suffix.length, SUFFIX_MAX_BYTES);
    size_t room = NAME_MAX_BYTES - SUFFIX_MAX_BYTES - NAME_TAG_BYTES - 1;
    struct whole_name whole;
    if (whole_name_init(&whole, name->symbol) == 0) {
        size_t length = name_simplify((struct span){whole.text, whole.stem_length}, whole.spare);
        length = name_collapse((struct span){whole.spare, length}, room, whole.text);
        put_cut(name, (struct span){whole.text, length}, room);
        whole_name_deinit(&whole);
    } else {
        put_cut(name, stem, room);
    }
    end_with(name, suffix);
    put_tag(stem, name->text + name->stem_length + name->suffix_length);
    name->is_abridged = true;
}

static void begin(struct function_name *name, const char *symbol, const char *module, uint64_t address)
{
    name->symbol = symbol;
    name->aliases = name->module_alias = NULL;
    name->address = address;
    name->module = module;
    name->library[0] = '\0';
    name->suffix_length = name->symbol_stem_length = 0;
    name->is_abridged = false;
}

void function_name_init(struct function_name *name, const char *symbol, const char *module, uint64_t address)
{
    begin(name, symbol, module, address);
    if (!symbol) {
        snprintf(name->text, sizeof name->text, "%s+0x%" PRIx64, module, address);
        name->stem_length = strlen(name->text);
        return;
    }
    struct span all = without_library(symbol);
    if (symbol[all.length]) {
        module_name(symbol + all.length + 1, name->library);
        name->module = *name->library ? name->library : module;
    }
    struct span stem = stem_of(all);
    struct span suffix = span_after(all, stem.length);
    name->symbol_stem_length = stem.length;
    name->stem_length = demangle(stem, name->text, sizeof name->text);
    if (!name->stem_length && stem.length > ORDINARY_SYMBOL_BYTES && span_starts_with(stem, "_Z"))
        name->stem_length = sizeof name->text;
    else if (!name->stem_length)
        put_cut(name, stem, sizeof name->text);
    if (name->stem_length + suffix.length < sizeof name->text)
        end_with(name, suffix);
    else
        abridge(name, stem, suffix);
}

void function_name_parse(struct function_name *name, struct span text, const char *module)
{
    begin(name, NULL, module, 0);
    text.length = min_u64(text.length, sizeof name->text - 1);
    memcpy(name->text, text.start, text.length);
    name->text[text.length] = '\0';
    name->is_abridged = text_ends_in_tag(text);
    text.length -= name->is_abridged ? NAME_TAG_BYTES : 0;
    name->stem_length = text.length;
    for (size_t at = text.length; at-- > 1 && !strchr(">)]}: ", text.start[at]);)
        if (text.start[at] == '.' || text.start[at] == '@')
            name->stem_length = at;
    name->suffix_length = text.length - name->stem_length;
}

size_t aliases_size(const char *aliases)
{
    size_t size = aliases != NULL;
    FOR_EACH_ALIAS (alias, aliases)
        size += strlen(alias) + 1;
    return size;
}

void module_name(const char *path, char name[MODULE_NAME_BYTES])
{
    for (const char *slash; (slash = strchr(path, '/'));)
        path = slash + 1;
    size_t length = 0;
    for (; path[length] && length < MODULE_NAME_BYTES - 1; length++)
        if (length && strncmp(path + length, ".so", 3) == 0 && (!path[length + 3] || path[length + 3] == '.'))
            break;
    memcpy(name, path, length);
    name[length] = '\0';
}
