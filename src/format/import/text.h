/* Parses the text of the kernel's ftrace, trace-cmd report, atrace, systrace and ftrail report. */
#pragma once

#include "format/import/lines.h"
#include "format/import/log.h"

/* Fails if there is no trace in it. What it skips becomes a remark. */
int text_import(struct log *log, struct byte_source *source, struct error *error);
