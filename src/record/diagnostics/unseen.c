/*
 * The sampler's ticks show where the time went. Where there are too few, because the run was short or perf is
 * forbidden, the libraries' sizes stand in for them, and the sentence says which of the two it rests on.
 */
#include "record/diagnostics/unseen.h"

#include "base/text.h"
#include "elf/functions.h"
#include "event/glob.h"
#include "read/module_files.h"

#include <inttypes.h>
#include <string.h>

/* With fewer ticks, a share could be off by half. */
#define FEWEST_TICKS 30
#define UNSEEN_PERCENT 30
#define NAMED_PERCENT 5
/* libc's time counts as its callers' own, which is what most users want. */
#define LIBC_PERCENT 60
#define MOST_NAMED 4
/* Without ticks, a program is taken to do its work in a library that has this many times its code. */
#define THIN_CALLER_RATIO 2
/* Without ticks, a run is taken to have untraced work if it took this long, and this long for each call. */
#define LONG_RUN_NS (100 * NS_PER_MS)
#define LONG_CALL_NS (100 * NS_PER_US)

struct unseen_module {
    const struct passed_over *module;
    uint64_t weight; /* ticks, or bytes of code */
};

struct unseen_modules {
    struct unseen_module *items;
    size_t count;
    size_t capacity;
};

bool unseen_matters(const struct settings *settings)
{
    const char *rest = settings->globs[GLOBS_FILTER];
    bool has_all = !*rest;
    for (struct span glob; glob_list_next(&rest, &glob);)
        has_all |= span_is(glob, "*");
    return has_all && settings_trace_functions(settings) && !*settings->globs[GLOBS_GRAPH_FUNCTION];
}

/* One process may pass over a program that another has traced. */
static bool is_traced_elsewhere(const struct symbols *symbols, const struct passed_over *passed)
{
    for (size_t i = 0; i < symbols->modules.count && passed->head.kind != PASSED_OVER_LIBRARY; i++) {
        const struct symbol_module *module = &symbols->modules.items[i];
        if (strcmp(module->strings + module->head.path, passed->path) == 0 && module_is_traceable(module))
            return true;
    }
    return false;
}

static bool is_glibc(const struct passed_over *module)
{
    return strcmp(module->name, "libc") == 0 || span_starts_with(span_of(module->name), "ld-linux");
}

/* The size of the module's code; 0 if no filter could have it traced. */
static uint64_t traceable_bytes(const struct passed_over *module)
{
    struct elf_file file;
    if (is_glibc(module) || passed_over_open(module, &file) < 0)
        return 0;
    const Elf64_Shdr *text = elf_section_named(&file, ".text");
    uint64_t bytes = text && !functions_refusal(&file) ? text->sh_size : 0;
    elf_close(&file);
    return bytes;
}

static int compare_weights(const void *a, const void *b)
{
    uint64_t first = ((const struct unseen_module *)a)->weight;
    uint64_t second = ((const struct unseen_module *)b)->weight;
    return (first < second) - (first > second);
}

static void keep_heaviest(struct unseen_modules *candidates)
{
    if (candidates->count)
        qsort(candidates->items, candidates->count, sizeof *candidates->items, compare_weights);
    candidates->count = min_u64(candidates->count, MOST_NAMED);
}

struct advice {
    char names[1024];
    char flags[1024];
};

/* With a `total`, each name has its share of that. `keeps_rest` adds the flag that keeps what was traced. */
static struct advice advise(const struct unseen_modules *candidates, uint64_t total, bool keeps_rest)
{
    struct advice advice = {"", ""};
    if (keeps_rest)
        text_append(advice.flags, sizeof advice.flags, " ", "-l '*'");
    for (size_t i = 0; i < candidates->count; i++) {
        const struct unseen_module *candidate = &candidates->items[i];
        AUTO_FREE char *name = total && candidates->count > 1
                                   ? string_format("%s (%" PRIu64 "%%)", candidate->module->name,
                                                   100 * candidate->weight / total)
                                   : string_copy(candidate->module->name);
        AUTO_FREE char *glob = passed_over_glob(candidate->module);
        AUTO_FREE char *flag = string_format("-l ':mod:%s'", glob);
        text_append(advice.names, sizeof advice.names, i + 1 == candidates->count ? " and " : ", ", name);
        text_append(advice.flags, sizeof advice.flags, " ", flag);
    }
    return advice;
}

static const struct passed_over *find_passed_over(const struct symbols *symbols, uint64_t inode)
{
    for (size_t i = 0; i < symbols->passed_over.count; i++)
        if (symbols->passed_over.items[i].head.inode == inode)
            return is_traced_elsewhere(symbols, &symbols->passed_over.items[i])
                       ? NULL
                       : &symbols->passed_over.items[i];
    return NULL;
}

/* The runtime's time is the cost of tracing, and would hide the shares of the program's own. */
static bool belongs_to_runtime(const struct code_file *file)
{
    return code_file_is_patch_area(file) || strstr(file->path, "/libftrail.so") ||
           strstr(file->path, "/lib" DECODER_LIBRARY ".so");
}

struct shares {
    struct unseen_modules candidates;
    uint64_t total;
    uint64_t libc;
    uint64_t generated;
};

static struct shares measure_shares(const struct unseen_evidence *evidence)
{
    const struct code_maps *maps = sampler_maps(evidence->sampler);
    struct shares shares = {0};
    for (size_t i = 0; i < maps->files.count; i++)
        if (!belongs_to_runtime(&maps->files.items[i]))
            shares.total += maps->files.items[i].ticks;
    for (size_t i = 0; i < maps->files.count; i++) {
        const struct code_file *file = &maps->files.items[i];
        const struct passed_over *module =
            belongs_to_runtime(file) ? NULL : find_passed_over(evidence->symbols, file->inode);
        if (code_file_is_generated(file))
            shares.generated += file->ticks;
        else if (module && strcmp(module->name, "libc") == 0)
            shares.libc += file->ticks;
        else if (module && file->ticks && 100 * file->ticks >= NAMED_PERCENT * shares.total &&
                 traceable_bytes(module))
            ARRAY_PUSH(shares.candidates, (struct unseen_module){module, file->ticks});
    }
    keep_heaviest(&shares.candidates);
    return shares;
}

static uint64_t count_own_ticks(const struct sampler *sampler)
{
    const struct code_maps *maps = sampler_maps(sampler);
    uint64_t count = 0;
    for (size_t i = 0; i < maps->files.count; i++)
        if (!belongs_to_runtime(&maps->files.items[i]))
            count += maps->files.items[i].samples;
    return count;
}

static char *explain_by_time(const struct unseen_evidence *evidence)
{
    struct shares shares = measure_shares(evidence);
    shares.total = max_u64(shares.total, 1);
    uint64_t percent = 0;
    for (size_t i = 0; i < shares.candidates.count; i++)
        percent += 100 * shares.candidates.items[i].weight / shares.total;
    struct advice advice =
        advise(&shares.candidates, shares.total, !*evidence->settings->globs[GLOBS_FILTER]);
    bool is_one = shares.candidates.count == 1;
    free(shares.candidates.items);
#define SHARE "about %" PRIu64 "%% of the user CPU time went to "
    if (percent >= UNSEEN_PERCENT)
        return string_format(SHARE "%s, which %s not traced; add %s", percent, advice.names,
                             is_one ? "was" : "were", advice.flags);
    if (100 * shares.generated >= UNSEEN_PERCENT * shares.total)
        return string_format(SHARE "code that the program generated, which cannot be traced",
                             100 * shares.generated / shares.total);
    if (100 * shares.libc >= LIBC_PERCENT * shares.total &&
        !(evidence->settings->options & OPTION_LIBRARY_CALLS))
        return string_format(
            SHARE "libc, and counts as its callers' own; --libcalls shows the program's calls into it",
            100 * shares.libc / shares.total);
    return NULL;
}

/* Nearly every program has some of these, however little it uses them. */
static bool comes_with_compiler(const char *name)
{
    static const char *const names[] = {"libm",     "libstdc++",   "libc++",    "libc++abi",
                                        "libgcc_s", "libgfortran", "libasan",   "libtsan",
                                        "liblsan",  "libubsan",    "libunwind", "libquadmath"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(names[i], name) == 0)
            return true;
    return span_starts_with(span_of(name), "libftrail") || span_starts_with(span_of(name), "libclang_rt");
}

static bool needs_library(const struct elf_file *program, const char *path)
{
    const Elf64_Shdr *section = elf_section_of_type(program, SHT_DYNAMIC);
    struct cursor entries = elf_section_bytes(program, section);
    struct cursor names = section ? elf_strings(program, section->sh_link) : (struct cursor){0};
    for (Elf64_Dyn entry; cursor_read(&entries, sizeof entry, &entry);)
        if (entry.d_tag == DT_NEEDED && entry.d_un.d_val < cursor_left(&names) &&
            strcmp(basename((const char *)names.at + entry.d_un.d_val), basename(path)) == 0)
            return true;
    return false;
}

/* Whether a traced program links the library directly, and is small beside it. */
static bool has_thin_caller(const struct symbols *symbols, const struct passed_over *library, uint64_t bytes)
{
    bool found = false;
    for (size_t i = 0; i < symbols->modules.count && !found; i++) {
        const struct symbol_module *module = &symbols->modules.items[i];
        struct elf_file file;
        if (!(module->head.flags & MODULE_IS_PROGRAM) || !module_is_traceable(module) ||
            elf_open(&file, module->strings + module->head.path) < 0)
            continue;
        const Elf64_Shdr *text = elf_section_named(&file, ".text");
        found = text && bytes >= THIN_CALLER_RATIO * text->sh_size && needs_library(&file, library->path);
        elf_close(&file);
    }
    return found;
}

/* `unmeasured` says why there are no ticks, or is NULL if the run was merely short. */
static char *explain_by_size(const struct unseen_evidence *evidence, const char *unmeasured)
{
    const struct symbols *symbols = evidence->symbols;
    bool hides_work =
        unmeasured && evidence->cpu_ns >= LONG_RUN_NS && evidence->cpu_ns / LONG_CALL_NS > evidence->calls;
    struct unseen_modules candidates = {0};
    for (size_t i = 0; i < symbols->passed_over.count; i++) {
        const struct passed_over *module = &symbols->passed_over.items[i];
        bool is_library = module->head.kind == PASSED_OVER_LIBRARY;
        bool may_matter =
            hides_work ? module->head.kind != PASSED_OVER_LAUNCHER && !is_traced_elsewhere(symbols, module)
                       : is_library;
        uint64_t bytes = may_matter && !comes_with_compiler(module->name) ? traceable_bytes(module) : 0;
        if (bytes && (hides_work || has_thin_caller(symbols, module, bytes)))
            ARRAY_PUSH(candidates, (struct unseen_module){module, bytes});
    }
    keep_heaviest(&candidates);
    struct advice advice = advise(&candidates, 0, !*evidence->settings->globs[GLOBS_FILTER]);
    free(candidates.items);
    if (!candidates.count)
        return NULL;
    const char *verb = candidates.count == 1 ? "was" : "were";
    AUTO_FREE char *caveat =
        unmeasured ? string_format(". The time there is not known: %s", unmeasured) : string_copy("");
    if (hides_work)
        return string_format("%" PRIu64 " ms of CPU time gave few calls, and %s %s not traced; add %s%s",
                             evidence->cpu_ns / NS_PER_MS, advice.names, verb, advice.flags, caveat);
    return string_format("the program is small beside %s, which %s not traced; add %s%s", advice.names, verb,
                         advice.flags, caveat);
}

bool unseen_say(const struct unseen_evidence *evidence, caveat_callback *say)
{
    const char *unmeasured = sampler_why_no_time(evidence->sampler);
    bool is_measured = !unmeasured && count_own_ticks(evidence->sampler) >= FEWEST_TICKS;
    AUTO_FREE char *sentence =
        is_measured ? explain_by_time(evidence) : explain_by_size(evidence, unmeasured);
    if (sentence)
        say(sentence);
    return sentence;
}

static bool say_programs_of_kind(const struct symbols *symbols, enum passed_over_kind kind, const char *one,
                                 const char *many, caveat_callback *say)
{
    struct unseen_modules programs = {0};
    for (size_t i = 0; i < symbols->passed_over.count && programs.count < MOST_NAMED; i++)
        if (symbols->passed_over.items[i].head.kind == kind &&
            traceable_bytes(&symbols->passed_over.items[i]))
            ARRAY_PUSH(programs, (struct unseen_module){&symbols->passed_over.items[i], 0});
    struct advice advice = advise(&programs, 0, false);
    free(programs.items);
    bool is_one = programs.count == 1;
    AUTO_FREE char *sentence =
        string_format("%s %s passed over as %s; %s traces %s", advice.names, is_one ? "was" : "were",
                      is_one ? one : many, advice.flags, is_one ? "it" : "them");
    if (programs.count)
        say(sentence);
    return programs.count;
}

bool unseen_say_programs(const struct symbols *symbols, caveat_callback *say)
{
    bool has_launchers = say_programs_of_kind(symbols, PASSED_OVER_LAUNCHER, "a launcher", "launchers", say);
    return say_programs_of_kind(symbols, PASSED_OVER_CHILD, "a child without a symbol table",
                                "children without symbol tables", say) ||
           has_launchers;
}
