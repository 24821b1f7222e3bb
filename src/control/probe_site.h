/* Finds the function of a probe in the files of a trail's programs, and in their debug information. */
#pragma once

#include "control/control.h"
#include "select/probe_definition.h"

#include <elfutils/libdw.h>

struct probe_site {
    char path[PATH_MAX]; /* empty if no file has the function */
    uint64_t address;    /* as linked */
    int fd;
    Dwarf *dwarf;
    Dwarf_Die function;
};

/* False if there is no debug information for it. Either way, it has to be closed. */
bool probe_site_open(struct probe_site *site, struct control *control, struct probe_target target);
void probe_site_close(struct probe_site *site);

/* One of its own source file's comes first. */
bool probe_site_find_variable(const struct probe_site *site, struct span name, Dwarf_Die *variable);

/* Where a file's offset is linked; 0 if it is in no code. */
uint64_t probe_site_address_at(const char *path, uint64_t offset);

/* Without typedefs and qualifiers. False for void. */
bool type_of(Dwarf_Die *entry, Dwarf_Die *type);
/* `absent` if it has no such constant. */
uint64_t number_of(Dwarf_Die *entry, unsigned attribute, uint64_t absent);

#define FOR_EACH_CHILD(child, parent)                                                                        \
    for (int child##_ended = dwarf_child(parent, &(child)); !child##_ended;                                  \
         child##_ended = dwarf_siblingof(&(child), &(child)))
