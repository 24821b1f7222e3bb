/* Records what is wanted when a thread passes a USDT site. */
#pragma once

#include "runtime/usdt/sites.h"

/* A trampoline calls hook_usdt() through this. */
struct usdt_slot {
    void (*hook)(void);
    /* The sites at its address. There are several if a linker has folded their functions. */
    struct usdt_site *sites;
    size_t site_count;
};

/* For hook_usdt(). `registers` are the program's general ones, by their DWARF numbers. */
void usdt_fire(const struct usdt_slot *slot, const uintptr_t *registers);
