/* Reads trace-cmd's trace.dat, versions 6 and 7, with all of its instances. */
#pragma once

#include "format/import/log.h"

#define TRACE_DAT_MAGIC "\027\010\104tracing"

/* libtracecmd trusts the file, so a damaged one can end the process. */
int trace_dat_import(struct log *log, int fd, struct error *error);
