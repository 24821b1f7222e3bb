/*
 * Every writable variable of the runtime. The build fails if one is defined anywhere else
 * (scripts/check_variables.sh). To add one, add a member to the struct in your folder's state.h, and say
 * there what protects it. core/lock.h lists the locks.
 *
 * The folders' structs are not members of one larger struct, because every file would then depend on the
 * types of every folder. Each starts on a cache line of its own.
 *
 * Variables without a section of their own lie in the mapping of the runtime's file, and take up room in that
 * file (see variables.ld). Allocate a table of more than some tens of kilobytes instead.
 *
 * These few cannot be defined here. The check reads their names from this list.
 *
 *   - `arch_state`: only the port knows its type.
 *   - `known_page_bytes`: the page size, in base/pages.c, which the tools link too.
 *   - `page_seeds`: base/pages.c is linked into the tools too.
 *   - `lock_search`: so is base/locked_file.c.
 *   - `analysis_cache`: so is elf/cache/analysis_cache.c.
 *   - `code_scan`: so is launch/program_kind.c.
 */
#include "runtime/core/loader.h"
#include "runtime/core/state.h"
#include "runtime/coroutine/state.h"
#include "runtime/events/state.h"
#include "runtime/fetch/state.h"
#include "runtime/hooks/state.h"
#include "runtime/hooks/stubs.h"
#include "runtime/interpose/state.h"
#include "runtime/levels/state.h"
#include "runtime/patch/state.h"
#include "runtime/trail/state.h"
#include "runtime/unwind/state.h"
#include "runtime/usdt/state.h"
#include "runtime/values/state.h"
#include "runtime/waits/state.h"
#include "shm/attach_request.h"

/* What all folders share. The assembly hooks address `runtime` by name. */
OWN_CACHE_LINE struct runtime runtime;
OWN_CACHE_LINE struct loader loader;

/* What each folder keeps to itself. */
OWN_CACHE_LINE struct core_state core_state;
OWN_CACHE_LINE struct coroutine_state coroutine_state;
OWN_CACHE_LINE struct events_state events_state;
OWN_CACHE_LINE struct fetch_state fetch_state;
OWN_CACHE_LINE struct hooks_state hooks_state;
OWN_CACHE_LINE struct interpose_state interpose_state;
OWN_CACHE_LINE struct waits_state waits_state;
OWN_CACHE_LINE struct levels_state levels_state;
OWN_CACHE_LINE struct patch_state patch_state;
OWN_CACHE_LINE struct stack_range lingering_calls;
OWN_CACHE_LINE struct trail_state trail_state;
OWN_CACHE_LINE struct unwind_state unwind_state;
OWN_CACHE_LINE struct usdt_state usdt_state;
OWN_CACHE_LINE struct values_state values_state;

/* Each thread has its own. The assembly hooks address it by name. */
__thread struct tls tls = {.fast_generation = NO_GENERATION, .canary = TLS_CANARY};

/* A fork must wipe its pages, and the kernel does that only for anonymous memory. */
struct process process __attribute__((section(".bss..pages")));

/* It takes 8 MB, which is too much for the file. The join replaces its pages with ones from /dev/zero. */
struct stub_table stub_table __attribute__((section(".bss..pages")));

/* It needs a whole page, which the wrapper of mlockall() asks the kernel to drop. Nothing is stored in it. */
_Alignas(PORT_PAGE_MAX_BYTES) char lock_test_page[PORT_PAGE_MAX_BYTES];

/* gdb finds it by its second name. */
EXPORTED struct debug_images debug_images = {.version = 1};
EXPORT_FOR_DEBUGGER(debug_images, __jit_debug_descriptor);

/* The command finds it from outside the process, by the name of its section. */
uint32_t pid_with_jumps __attribute__((section(ATTACH_LEFTOVER_SECTION), used));
