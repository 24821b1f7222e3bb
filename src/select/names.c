#include "select/names.h"
#include "base/span.h"
#include "trail/catalog.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/safe-ctype.h>

#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* Fedora's */
#endif

/*
 * libiberty's two demanglers may be linked into any program, but its character table may not. This one takes
 * its place, with the classes that the Rust demangler tests.
 */
const unsigned short _sch_istable[256] = {

    ['0' ... '9'] = _sch_isdigit,
    ['A' ... 'Z'] = _sch_isupper,
    ['a' ... 'z'] = _sch_islower,
};

struct builder {
    char *text;
    size_t length;
};

static void append(const char *piece, size_t size, void *context)
{
    static const char cut[] = "...";
    struct builder *builder = context;
    /* The Rust demangler gives an empty name as NULL. */
    if (!size)
        return;
    size_t taken = min_u64(size, NAME_MAX_BYTES - 1 - builder->length);
    memcpy(builder->text + builder->length, piece, taken);
    builder->length += taken;
    builder->text[builder->length] = '\0';
    if (taken < size)
        memcpy(builder->text + NAME_MAX_BYTES - sizeof cut, cut, sizeof cut);
}

/* Where a compiler's suffix starts. Rust's older mangling has dots of its own, but always ends in a hash. */
static size_t symbol_stem_length(const char *symbol, size_t length)
{
    enum {
        HASH_BYTES = sizeof "17h0123456789abcdefE" - 1
    };
    bool nested = strncmp(symbol, "_ZN", 3) == 0;
    size_t first_dot = length;
    for (size_t at = length; at > 0; at--) {
        if (at < length && symbol[at] != '.')
            continue;
        if (nested && at > HASH_BYTES && symbol[at - 1] == 'E' &&
            strncmp(symbol + at - HASH_BYTES, "17h", 3) == 0)
            return at;
        first_dot = at;
    }
    return first_dot;
}

static bool demangle(const char *symbol, size_t length, struct builder *builder)
{
    char stem[NAME_MAX_BYTES];
    if (symbol[0] != '_' || (symbol[1] != 'Z' && symbol[1] != 'R') || length >= sizeof stem)
        return false;
    memcpy(stem, symbol, length);
    stem[length] = '\0';
    if (rust_demangle_callback(stem, DMGL_NO_OPTS, append, builder))
        return true;
    builder->length = 0;
    return cplus_demangle_v3_callback(stem, DMGL_NO_OPTS, append, builder);
}

void function_name_init(struct function_name *name, const char *symbol, const char *module, uint64_t address)
{
    name->symbol = symbol;
    name->module = module;
    name->library[0] = '\0';
    if (!symbol) {
        snprintf(name->text, sizeof name->text, "%s+0x%" PRIx64, module, address);
        name->stem_length = strlen(name->text);
        return;
    }
    struct builder builder = {.text = name->text};
    size_t length = span_find(span_of(symbol), LIBRARY_MARK);
    if (symbol[length]) {
        module_name(symbol + length + 1, name->library);
        name->module = *name->library ? name->library : module;
    }
    size_t stem = symbol_stem_length(symbol, length);
    if (!demangle(symbol, stem, &builder)) {
        builder.length = 0;
        append(symbol, stem, &builder);
    }
    name->stem_length = builder.length;
    append(symbol + stem, length - stem, &builder);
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
