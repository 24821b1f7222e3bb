/* Puts the trail's settings in force in this process. */
#pragma once

#include <stdbool.h>

/* Under the runtime's lock: takes the settings and maps new banks, through `fd` unless that is -1. */
void apply_to_instances(int fd);

/* After the join, with no lock held: the same, and then the events, the functions and the threads follow.
 * False if a bank could not be mapped. */
bool apply_changes(void);
/* The same for settings that want nothing. The process must then leave its trail. */
void apply_nothing(void);
