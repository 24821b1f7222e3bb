/* The runtime's list of the modules that are loaded. All of it is for use under the runtime's lock. */
#pragma once

#include "runtime/interpose/interpose.h"
#include "runtime/patch/tracing.h"
#include "shm/catalog.h"

struct module {
    uint64_t identity; /* a hash of its name, its address, its segments and its notes */
    struct catalog_mapping mapping;
    uint32_t join_count; /* the runtime's count of joins, when the module was last prepared */
    struct traced_module traced;
    unsigned bound;        /* the set of enum import_binding that its imports have */
    unsigned interposed;   /* the value of runtime.interposed that its imports were last set for, plus 1 */
    uint64_t searched_for; /* the value of runtime.filter_functions that it was last searched for */
    struct interposed_module imports;
    bool has_known_constants;
    bool is_present; /* for module_list_prune() */
};

/* NULL if the module is not listed. */
struct module *module_list_find(const struct dl_phdr_info *loaded);
/* Adds an entry that has only its identity and its addresses. It may move the others. NULL if there is no
 * memory. */
struct module *module_list_add(const struct dl_phdr_info *loaded);
/* Removes the entries of modules that have been unloaded, and frees what the runtime had made for them. */
void module_list_prune(void);
