/*
 * Gates, sites and USDT notes, and how a module tells the runtime of them. Programs do not use this directly.
 *
 * They are made in assembly, because compilers refuse or ignore a named section for the statics of C++ inline
 * functions and templates. "{A|B}" is A in AT&T's syntax, and B under -masm=intel.
 */
#ifndef FTRAIL_SITE_H
#define FTRAIL_SITE_H

#include <ftrail/values.h>

#ifdef FTRAIL_DISABLE
#include <ftrail/disabled.h>
#else

#ifndef __x86_64__
#error "ftrail runs on x86-64; build with -DFTRAIL_DISABLE elsewhere"
#endif

// clang-format off
/* `system` and `name` are string literals. */
#define FTRAIL_GATE(system, name) "\"ftrail_gate." system "." name "\""

#define FTRAIL_IS_OPEN(gate) \
    __builtin_expect(__extension__({ \
        int ftrail_open; \
        __asm__ __volatile__("{cmpq $0, " gate "(%%rip)|cmp qword ptr [rip + " gate "], 0}" \
                             : "=@ccnz"(ftrail_open)); \
        ftrail_open; \
    }), 0)

/* Defines a symbol that is zero, and of which the linker keeps one. */
#define FTRAIL_ASM_SHARED(symbol, section, flags, group, size) \
    ".ifndef " symbol "\n" \
    ".pushsection " section ", \"" flags "G\", @progbits, " group ", comdat\n" \
    ".weak " symbol "\n.hidden " symbol "\n.balign " size "\n" \
    symbol ": .zero " size "\n.size " symbol ", " size "\n" \
    ".popsection\n.endif\n"

#define FTRAIL_ASM_SITE(gate, placement) \
    FTRAIL_ASM_SHARED(gate, ".probes", "aw", gate, "8") \
    ".pushsection ftrail_sites, " placement "\n" \
    ".balign 8\n" \
    "771: .quad 0, 0, 0\n" \
    ".long " gate " - .\n.long %c[names] - .\n.long %c[detail] - .\n.long %c[text] - .\n" \
    ".quad %P[value]\n" \
    ".short " FTRAIL_TEXT(FTRAIL_SITE_VERSION) ", %c[type], 0, 0\n" \
    ".popsection\n"
#define FTRAIL_SITE_OPERANDS(type_, names_, detail_, text_, value_) \
    [type] "i"(FTRAIL_CONVERT(int, type_)), [names] "i"(names_), [detail] "i"(detail_), [text] "i"(text_), \
    [value] "i"(value_)

/* Makes a site that lives and dies with the code around it, and points `site` at it. */
#define FTRAIL_SITE(site, gate, ...) \
    __asm__ __volatile__ __inline__(FTRAIL_ASM_SITE(gate, "\"aw?\", @progbits") \
                                    "lea {771b(%%rip), %0|%0, [rip + 771b]}" \
                                    : "=r"(site) : FTRAIL_SITE_OPERANDS(__VA_ARGS__))

/* Makes a site that no code uses. The linker keeps one for each `group`. */
#define FTRAIL_DECLARE_SITE(function, group, gate, ...) \
    static __attribute__((used)) FTRAIL_UNTRACED void function(void) \
    { \
        __asm__(FTRAIL_ASM_SITE(gate, "\"awGR\", @progbits, \"ftrail_site." group "\", comdat") \
                : : FTRAIL_SITE_OPERANDS(__VA_ARGS__)); \
    }

/*
 * A note in SystemTap's format, which gdb, perf and bpftrace read. Each argument is a word in memory,
 * and is named in AT&T's syntax whatever the compiler's is.
 */
#define FTRAIL_USDT(gate, system, name, words_, kinds_) \
    __asm__ __volatile__ __inline__( \
        "772: nop\n" \
        FTRAIL_ASM_SHARED("_.stapsdt.base", ".stapsdt.base", "aR", ".stapsdt.base", "1") \
        ".pushsection .note.stapsdt, \"?\", @note\n" \
        ".balign 4\n" \
        ".long 8, 774f - 773f, 3\n" \
        ".asciz \"stapsdt\"\n" \
        "773: .quad 772b, _.stapsdt.base, " gate "\n" \
        ".asciz \"" system "\", \"" name "\"\n" \
        ".irp offset, 0, 8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 88\n" \
        ".if %P[kinds] >> (\\offset / 8 * %c[bits])\n" \
        ".if \\offset\n.ascii \" \"\n.endif\n" \
        ".if ((%P[kinds] >> (\\offset / 8 * %c[bits])) & ((1 << %c[bits]) - 1)) == %c[is_signed]\n" \
        ".ascii \"-\"\n.endif\n" \
        ".ascii \"8@\\offset({|%%}%[words])\"\n" \
        ".endif\n.endr\n" \
        ".byte 0\n" \
        "774: .balign 4\n" \
        ".popsection" \
        : : [words] "r"(&(words_)[0]), "m"(words_), [kinds] "i"(kinds_), [bits] "i"(FTRAIL_KIND_BITS), \
            [is_signed] "i"(FTRAIL_CONVERT(int, FTRAIL_KIND_SIGNED)))
// clang-format on

#define FTRAIL_PER_MODULE __attribute__((weak, visibility("hidden")))

#ifdef __cplusplus
extern "C" {
#endif

extern struct ftrail_site __start_ftrail_sites[] FTRAIL_PER_MODULE;
extern struct ftrail_site __stop_ftrail_sites[] FTRAIL_PER_MODULE;
extern struct ftrail_module ftrail_this_module FTRAIL_PER_MODULE;
struct ftrail_module ftrail_this_module;

#ifdef __cplusplus
}
#endif

/* The earliest priority that is not reserved: before the module's own constructors, after its destructors. */
static __attribute__((constructor(101))) FTRAIL_UNTRACED void ftrail_add_this_module(void)
{
    ftrail_module_add(&ftrail_this_module, __start_ftrail_sites, __stop_ftrail_sites);
}

static __attribute__((destructor(101))) FTRAIL_UNTRACED void ftrail_remove_this_module(void)
{
    ftrail_module_remove(&ftrail_this_module);
}

#endif
#endif
