/*
 * Parses a probe's definition, which is one line of dynamic_events in the kernel's syntax. Any names of
 * variables from DWARF must already have been replaced by their locations (probe/names.h).
 */
#pragma once

#include "elf/names/names.h"
#include "event/event_format.h"
#include "event/probe/fetch.h"

#include <elf.h>

#define PROBE_LIMIT 64
#define PROBE_NAME_BYTES 64
#define STALE_FIELDS_MARK " [may be stale: "

/* The function to probe. The spans point into the definition's line. */
struct probe_target {
    struct span module; /* empty for any */
    struct span function;
};

struct probe_definition {
    char kind; /* p, r or f */
    bool is_return;
    char system[PROBE_NAME_BYTES];
    char name[PROBE_NAME_BYTES];
    struct probe_target target;
    size_t fetch_count;
    struct fetch fetches[FETCH_LIMIT];
};

/* Returns -EINVAL, and fills `failure`, if the line is not a valid definition. */
int probe_parse(struct probe_definition *definition, struct span line, struct probe_failure *failure);

/*
 * Parses the next line of the settings' list of probes. A line there has the definition, a tab, and the text
 * that the user wrote, which goes to `written`. Returns false at the end of the list.
 */
bool probe_list_next(const char **list, struct probe_definition *definition, struct span *written);

/*
 * Returns the address from which @+OFFSET counts. That is where the file would start, if all of it were
 * mapped in the same way as the segment that holds `address`.
 */
uint64_t probe_file_start(const Elf64_Phdr *segments, size_t count, uint64_t address);

/* Whether the target is a USDT event, whose system stands in the module's place; and whether it is this one.
 */
bool probe_is_for_usdt(struct probe_target target);
bool probe_selects_usdt(struct probe_target target, const struct event_format *format);

bool probe_is_for_module(struct probe_target target, const char *module);
/*
 * Whether the target names this function. It does not select a compiler's clone of the function, since a
 * clone may take other arguments.
 */
bool probe_selects(struct probe_target target, const struct function_name *name, uint64_t address);
