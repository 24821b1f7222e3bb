/*
 * A table as it was at one moment. These bytes are a chunk of a .trail file, and a live trail's `hist` file
 * is printed from them too. docs/file-format.md describes them:
 *
 *     struct saved_hist | the event | the trigger | its filter | zeros up to a whole word | cells
 *
 * The cells (value.h) are, for each row: its keys; its hitcount; its values; and for each onmax or onchange
 * that takes no snapshot, the tracked value and any saved fields. After the rows, each action that takes
 * snapshots has its tracked value, and the keys of the hit that had it. What has no value is HIST_NOTHING.
 */
#pragma once

#include "base/base.h"

enum saved_hist_flag {
    SAVED_HIST_IS_PAUSED = 1,
    SAVED_HIST_IS_OF_WHOLE =
        2, /* the file is a cut, and the table is of the recording that it was cut from */
};

struct saved_hist {
    uint64_t dropped;      /* hits that found no room */
    uint64_t lost;         /* the kernel's records that were lost before the trigger could see them */
    uint32_t image_offset; /* is to be added to the image of each cell that has one */
    uint32_t row_count;
    uint16_t flags;
    uint16_t subject_bytes;
    uint16_t trigger_bytes;
    uint16_t filter_bytes;
};

_Static_assert(sizeof(struct saved_hist) == 32, "file layout");

/* All tables of a file may take this much together. Rows beyond it are saved as drops. */
#define SAVED_HISTS_MAX_BYTES (192 * MB)
