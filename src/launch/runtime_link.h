/* LD_PRELOAD has no way to quote characters, so some paths can be named only through a symbolic link. */
#pragma once

#include "base/error.h"

#include <limits.h>

/* If the directory's path has a space, a colon or a dollar sign, replaces it with that of a link to it. */
int runtime_link_directory(char directory[PATH_MAX], struct error *error);
