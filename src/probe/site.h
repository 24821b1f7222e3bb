/* Finds the function of a probe in the files of a trail's programs, and in their debug information. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "elf/debug/dwarf_file.h"
#include "event/probe/definition.h"
#include "probe/absence.h"
#include "probe/entry.h"
#include "read/symbols.h"

/* Debug information may be damaged, and nest without end. */
#define MOST_NESTING 16

/* Where a probe's function is looked for, unless the probe gives a path. */
struct probe_scope {
    const char *program;           /* a program that is about to be started, with its libraries; or NULL */
    const struct symbols *symbols; /* the modules that the trail's processes have loaded */
};

/* One of the functions that have the wanted name. Overloads and static functions can share a name. */
struct namesake {
    uint64_t address; /* as linked */
    char *symbols;    /* see probe_entry_find */
};

struct probe_site {
    char path[PATH_MAX]; /* empty if no file has the function */
    uint64_t file_start; /* see probe_file_start */
    struct namesake *namesakes;
    size_t namesake_count;
    char choices[512]; /* for messages: how to name each namesake so as to select it alone */
    char *wanted;
    struct suggestions suggestions;
    struct absence absence;
    int fd;
    struct elf_file debug_elf; /* the file of `fd` */
    struct dwarf_file debug;
    Dwarf *dwarf; /* that of `debug`; NULL if there is no debug information */
    struct namesake chosen;
    Dwarf_Die function;
};

void probe_site_open(struct probe_site *site, struct probe_scope scope, struct probe_target target);
void probe_site_close(struct probe_site *site);
/* Sets `function` to that namesake's entry in debug information. */
enum entry_outcome probe_site_choose(struct probe_site *site, size_t index);
/* Says why `word` cannot be resolved, where the function has no entry that describes it. */
int probe_site_refuse(struct probe_site *site, enum entry_outcome outcome, struct span word,
                      struct error *error);

/* Finds a global variable, preferring one of the function's own source file. The name may leave out
 * namespaces. */
bool probe_site_find_variable(const struct probe_site *site, struct span name, Dwarf_Die *variable);
/* The address as linked; 0 if the variable has no fixed one. */
uint64_t variable_address(Dwarf_Die *variable);
/* Whether it is thread-local; and if so, its offset among its module's. */
bool variable_thread_offset(Dwarf_Die *variable, uint64_t *offset);

void probe_suggest(struct suggestions *suggestions, const struct function_name *name);

/* A copy of `head` in which the OFFSET of PATH:OFFSET, which counts from the file's start, has become a
 * linked address. The caller frees it. */
char *probe_site_locate_offset(struct span head, struct probe_target target);

/* Finds the entry's type, without typedefs and qualifiers. False for void. */
bool type_of(Dwarf_Die *entry, Dwarf_Die *type);
bool is_aggregate(Dwarf_Die *type);
/* The value of a constant attribute, or `absent` if the entry has none. */
uint64_t number_of(Dwarf_Die *entry, unsigned attribute, uint64_t absent);

#define FOR_EACH_CHILD(child, parent)                                                                        \
    for (int child##_ended = dwarf_child(parent, &(child)); !child##_ended;                                  \
         child##_ended = dwarf_siblingof(&(child), &(child)))
