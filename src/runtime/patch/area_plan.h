/* Chooses what a module's area will hold. For use under the runtime's lock. */
#pragma once

#include "elf/names/names.h"
#include "runtime/patch/area.h"
#include "runtime/patch/choice.h"

enum planned_part {
    PLANS_ENTRY = 1,
    PLANS_EXITS = 2,
    PLANS_LANDINGS = 4,
};

struct planned_function {
    struct choice choice; /* if it has a patch site */
    uint32_t site;        /* its index among the area's sites, if it has any parts */
    uint8_t parts;
};

struct area_plan {
    const struct patch_target *target;
    const struct patch_area *earlier; /* the module's areas for earlier trails */
    struct planned_function *functions;
    size_t site_count;
    size_t exit_count;
    struct usdt_places usdt;
    size_t name_bytes; /* of the names that the area must copy */
    /* The names of the dynamic symbols, in the file and where they are loaded. */
    struct cursor dynamic_names;
    const char *loaded_names;
    uint64_t fingerprint;
    char module[MODULE_NAME_BYTES];
};

/* Returns 0 or -ENOMEM. */
int area_plan_init(struct area_plan *plan, const struct patch_target *target,
                   const struct patch_area *earlier);
void area_plan_deinit(struct area_plan *plan);

/* Fills in only what choice_for() reads. `room` has SYMBOL_ROOM_BYTES. */
void area_plan_describe(const struct area_plan *plan, size_t index, char *room, struct site *site);

/* The same text in the module's own memory, where it lasts as long as the area does; or NULL. */
const char *area_plan_loaded_name(const struct area_plan *plan, const char *name);

/* Starts to fetch the code of a later function, since each look at a window would miss the CPU's caches. */
void area_plan_fetch_ahead(const struct area_plan *plan, size_t index);
/* The code at an address of the loaded module, as it was linked. */
struct cursor area_plan_linked_code(const struct area_plan *plan, uintptr_t address);
/* Whether no other tool has changed the window's code. */
bool area_plan_is_as_linked(const struct area_plan *plan, uintptr_t address, size_t size);

/* How many of the function's exits its site gets, and the index in the list of the first of them. */
static inline uint32_t planned_exits(const struct function *function, unsigned parts, uint32_t *first)
{
    *first = function->first_exit + (parts & PLANS_EXITS ? 0 : function->exit_count);
    return (parts & PLANS_EXITS ? function->exit_count : 0) +
           (parts & PLANS_LANDINGS ? function->landing_count : 0);
}

/* Where the function's own jump goes, and how many bytes that covers. */
static inline uintptr_t entry_address(const struct patch_target *target, const struct function *function)
{
    return target->loaded->dlpi_addr + function->address + function->site_offset + function->late.bytes;
}

static inline uint8_t entry_bytes(const struct function *function)
{
    return function->site_bytes - function->late.bytes;
}
