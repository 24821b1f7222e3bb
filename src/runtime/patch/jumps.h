/* Plants, switches and removes the jumps in a module's code. For use within dl_iterate_phdr. */
#pragma once

#include "runtime/patch/area.h"
#include "shm/attach_request.h"

/* No thread may be running the module. Returns 0 or -errno. */
int jumps_plant(const struct dl_phdr_info *loaded, struct patch_area *area);
/* The same for functions that get no jump: see arch_fuse_nops(). */
void jumps_fuse_nops(const struct patch_target *target);

/* These two are safe under running threads. The first follows the sites' choices. */
void jumps_switch(const struct dl_phdr_info *loaded, struct patch_area *area);
/* Returns how many have to stay, switched off. */
size_t jumps_remove(const struct dl_phdr_info *loaded, struct patch_area *area);

/* What a stop is to do: plant the wanted jumps, or remove all. `edits` has room for each site. Returns the
 * count. */
size_t jumps_list_edits(struct patch_area *area, bool plants, struct code_edit *edits);
/* After the stop. Returns how many wanted jumps are still missing. */
size_t jumps_review(struct patch_area *area);

/* False if the module has been closed and opened again at the same place. */
bool jumps_are_there(const struct patch_area *area);
