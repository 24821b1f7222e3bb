/* Writes this process's entries in the catalog. Call these under the runtime's lock. */
#pragma once

#include "elf/functions.h"
#include "event/event_format.h"

/*
 * Adds the module, unless another process has. Returns the id of its first function, or 0 if there is no
 * room.
 */
uint32_t publish_module(const char *path, bool is_program, const struct elf_file *file,
                        const struct function_list *functions);

/*
 * The same for one function of an interpreter, which `key` stands for. `alias` is NULL, or a list with a name
 * to show for its file.
 */
uint32_t publish_interpreted(uint64_t key, const char *path, const char *alias, const char *name);

/*
 * An *image* is the address map of a process. The first function returns room for its mappings, or NULL. Pass
 * that to the second, filled in, to make it this process's image.
 */
struct catalog_mapping *publish_reserve_image(uint32_t mapping_count);
void publish_image(struct catalog_mapping *mappings);

/* Adds the format, unless some process has. Returns the event's id, or 0 if there is no room. */
uint16_t publish_event(const struct event_format *format);

/* Tells the user what went untraced, and why. A note that the catalog already has is not added again. */
void publish_note(const char *format, ...) PRINTF_LIKE(1, 2);
/* Adds the note for a negative errno from finding or patching a module's functions. */
void publish_failure(const char *path, int failure);
