/* Keeps up with the modules that the process loads and unloads. */
#pragma once

#include <stdbool.h>

enum load_moment {
    LOAD_IS_FRESH, /* a module is about to run its first constructor */
    LOAD_IS_LATE,  /* a dlopen may have gone unnoticed */
};

/* Catalogues and patches what is new. Keeps errno. */
void modules_update(enum load_moment moment);

/* Switches every patched function on or off, while the program runs. */
void modules_switch(bool on);

/* For the wrappers: a dlopen is about to start; the program is about to use what it loaded. */
void modules_expect_load(void);
void modules_catch_up(void);
