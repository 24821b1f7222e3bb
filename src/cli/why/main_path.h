/* For a snapshot that has no typical call, or only the end of its slow one. */
#pragma once

#include "views/why/why_view.h"

/* "spent 97% in a > b", or NULL. It reads the snapshot's own file. The caller frees it. */
char *main_path_of(const struct why_snapshot *snapshot);
