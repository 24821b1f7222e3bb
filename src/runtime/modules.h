/* Keeps up with the modules that the process loads and unloads. */
#pragma once

#include <stdbool.h>

/* Catalogues and patches what is new. Keeps errno. */
void modules_update(void);

void modules_before_fork(void);
void modules_after_fork(bool in_child);

/* Switches every patched function on or off, while the program runs. */
void modules_switch(bool on);

/* For the wrappers: a dlopen is about to start; the program is about to use what it loaded. */
void modules_expect_load(bool binds_deeply);
void modules_catch_up(void);
