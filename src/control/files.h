/* The one table of control files. Every way to change a setting goes through it. */
#pragma once

#include "base/error.h"
#include "trail/settings.h"

enum write_mode {
    WRITE_REPLACE, /* echo TEXT > FILE */
    WRITE_APPEND,  /* echo TEXT >> FILE */
};

/* The settings of a new trail. */
void control_defaults(struct settings *settings);

/* A refused write changes nothing, and fails with the errno that the kernel's file would give. */
int control_write(struct settings *settings, const char *file, const char *text, enum write_mode mode,
                  struct error *error);

/* Refuses settings that are each valid, but cannot work together. */
int control_check(const struct settings *settings, struct error *error);
