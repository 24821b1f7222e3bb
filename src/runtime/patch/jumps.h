/* Plants, switches and removes the jumps in a module's code. For use within dl_iterate_phdr. */
#pragma once

#include "runtime/patch/area.h"
#include "shm/attach_request.h"

/* No thread may be running the module. Returns 0 or -errno. */
int jumps_plant(const struct dl_phdr_info *loaded, struct patch_area *area);
/* Makes the NOPs of all the module's patch sites cheaper. No thread may be running the module. */
void jumps_fuse_nops(const struct patch_target *target);

/* Switches the jumps to match the sites' choices. This is safe while threads run the module. */
void jumps_switch(const struct dl_phdr_info *loaded, struct patch_area *area);
/* Removes the jumps, which is safe in the same way. Returns how many have to stay, switched off. */
size_t jumps_remove(const struct dl_phdr_info *loaded, struct patch_area *area);

/* Lists the edits for a stop, which either plant the wanted jumps or remove all jumps. `edits` has room for
 * each site, each exit and each USDT place. Returns the count. */
size_t jumps_list_edits(struct patch_area *area, bool plants, struct code_edit *edits);
/* Notes which jumps are there after the stop. Returns how many wanted entries are still missing. */
size_t jumps_review(struct patch_area *area);

/* False if the planted jumps are gone, because the module has been unloaded and loaded again. */
bool jumps_are_there(const struct patch_area *area);
