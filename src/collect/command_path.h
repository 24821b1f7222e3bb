/* Finds the ftrail command, with which a collector is started. */
#pragma once

/* The caller frees it. NULL with errno set if the command cannot be found. */
char *command_path(void);
