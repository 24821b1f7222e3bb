/* Keeps up with the modules that the process loads and unloads. */
#pragma once

#include <stdbool.h>

/* Catalogues and patches what is new. With `is_hearing`, start-up code is calling. Keeps errno. */
void modules_update(bool is_hearing);

/* Makes the known modules follow the current settings. */
void modules_apply(void);

void modules_before_fork(void);
void modules_after_fork(bool in_child);

/* For the wrappers: a dlopen is about to start; the program is about to use what it loaded. */
void modules_expect_load(bool binds_deeply);
void modules_catch_up(void);
