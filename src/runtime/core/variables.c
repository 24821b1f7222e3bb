/* The runtime's writable variables. Each folder has one struct, whose header says what protects each member.
 */
#include "runtime/hooks/state.h"
#include "runtime/hooks/stubs.h"
#include "runtime/patch/state.h"
#include "runtime/unwind/state.h"

OWN_CACHE_LINE struct hooks_state hooks_state;
OWN_CACHE_LINE struct patch_state patch_state;
OWN_CACHE_LINE struct unwind_state unwind_state;

struct stub_table stub_table __attribute__((section(".bss..pages")));
