/*
 * libiberty keeps a symbol's whole parse tree on the stack. So a long symbol is demangled on a stack that is
 * mapped for the purpose, and is large enough for the worst case that the symbol's letters allow.
 */
#include "elf/names/demangle.h"

#include "arch/cpu.h"
#include "base/pages.h"

#include <stdlib.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/safe-ctype.h>

#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* Fedora's */
#endif

/*
 * The licence of libiberty's two demanglers lets them be linked into any program, but that of its character
 * table does not. This table takes its place, with the classes that the Rust demangler tests.
 */
const unsigned short _sch_istable[256] = {
    ['0' ... '9'] = _sch_isdigit,
    ['A' ... 'Z'] = _sch_isupper,
    ['a' ... 'z'] = _sch_islower,
};

struct demangling {
    const char *symbol;
    bool wants_outline;
    char *text;
    size_t room;
    size_t length;
    arch_jump_buffer when_full;
};

/*
 * A name can double in length with every few bytes of its symbol, so the demangler is stopped as soon as the
 * buffer is full.
 */
__attribute__((no_sanitize("address"))) static void append(const char *piece, size_t size, void *context)
{
    struct demangling *job = context;
    size_t taken = min_u64(size, job->room - job->length);
    /* The Rust demangler gives an empty name as NULL. */
    if (taken)
        memcpy(job->text + job->length, piece, taken);
    job->length += taken;
    if (job->length == job->room)
        ARCH_LONGJMP(job->when_full);
}

static void drop_arguments(struct demangle_component *name, struct demangle_component *dots)
{
    while (name) {
        enum demangle_component_type type = name->type;
        if (type == DEMANGLE_COMPONENT_TEMPLATE)
            name->u.s_binary.right = dots;
        else if (type == DEMANGLE_COMPONENT_QUAL_NAME)
            drop_arguments(name->u.s_binary.right, dots);
        else
            return;
        name = name->u.s_binary.left;
    }
}

static bool print_outline(struct demangling *job, struct demangle_component *name)
{
    struct demangle_component dots;
    cplus_demangle_fill_name(&dots, "...", 3);
    drop_arguments(name, &dots);
    return cplus_demangle_print_callback(DMGL_NO_OPTS, name, append, job);
}

static bool print_whole(struct demangling *job)
{
    if (rust_demangle_callback(job->symbol, DMGL_NO_OPTS, append, job))
        return true;
    job->length = 0;
    return cplus_demangle_v3_callback(job->symbol, DMGL_NO_RECURSE_LIMIT, append, job);
}

/* `outline` is NULL for the whole name. */
static void print(struct demangling *job, struct demangle_component *outline)
{
    if (ARCH_SETJMP(job->when_full))
        return;
    if (!(outline ? print_outline(job, outline) : print_whole(job)))
        job->length = 0;
}

static void demangle_job(void *context)
{
    struct demangling *job = context;
    void *tree = NULL;
    struct demangle_component *outline =
        job->wants_outline ? cplus_demangle_v3_components(job->symbol, DMGL_NO_RECURSE_LIMIT, &tree) : NULL;
    if (outline || !job->wants_outline)
        print(job, outline);
    if (outline)
        free(tree);
}

/*
 * Each byte of a symbol may cost two nodes and a level of recursion. For each reference to a template's
 * parameter, the printer also reserves room for a copy of every template, and it may count both the
 * references and the templates twice.
 */
static size_t stack_bytes_for(struct span symbol)
{
    enum {
        PRINTER_BYTES = 2 * MB,
        BYTES_PER_BYTE = 512,
        BYTES_PER_COPY = 16,
    };
    size_t templates = 0;
    size_t references = 0;
    for (size_t at = 1; at < symbol.length; at++) {
        char c = symbol.start[at];
        templates += c == 'I' || c == 'J';
        references += (c == 'T' || c == 'S') && (symbol.start[at - 1] == 'R' || symbol.start[at - 1] == 'O');
    }
    return round_up(PRINTER_BYTES + symbol.length * BYTES_PER_BYTE +
                        4 * templates * references * BYTES_PER_COPY,
                    page_bytes());
}

static size_t run(struct span symbol, struct demangling *job)
{
    if (!span_starts_with(symbol, "_Z") && !span_starts_with(symbol, "_R"))
        return 0;
    if (symbol.length <= ORDINARY_SYMBOL_BYTES) {
        char copy[ORDINARY_SYMBOL_BYTES + 1];
        job->symbol = memcpy(copy, symbol.start, symbol.length);
        copy[symbol.length] = '\0';
        demangle_job(job);
        job->symbol = NULL;
        return job->length;
    }
    size_t stack_bytes = stack_bytes_for(symbol);
    char *stack = pages_create(stack_bytes + symbol.length + 1);
    if (!stack)
        return 0;
    job->symbol = memcpy(stack + stack_bytes, symbol.start, symbol.length);
    call_on_stack(job, demangle_job, stack + stack_bytes);
    pages_destroy(stack, stack_bytes + symbol.length + 1);
    return job->length;
}

size_t demangle(struct span symbol, char *text, size_t room)
{
    return run(symbol, &(struct demangling){.text = text, .room = room});
}

size_t demangle_outline(struct span symbol, char *text, size_t room)
{
    return run(symbol, &(struct demangling){.wants_outline = true, .text = text, .room = room});
}
