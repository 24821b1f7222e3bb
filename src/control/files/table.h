/* The table of all control files. */
#pragma once

#include "control/files/files.h"
#include "tracers/tracer.h"

/*
 * A file that a row of shm/settings_list.h declares. The members after the first are for NUMBER_FILE
 * alone.
 */
struct setting_file {
    struct control_file file;
    size_t offset; /* of the number, within struct settings */
    size_t size;   /* that of a uint32_t or a uint64_t */
    uint64_t most;
    const char *expected; /* what a refusal says that the file takes */
};

/* A file that a tracer's descriptor declares. */
struct declared_file {
    struct control_file file;
    const struct tracer_file *declared;
};

/* The files in the order in which they are listed, and NULL after the last. */
const struct control_file *control_file_at(size_t index);
