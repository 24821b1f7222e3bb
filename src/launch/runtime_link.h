/* LD_PRELOAD cannot spell every path, so some need a symbolic link. */
#pragma once

#include "base/error.h"

#include <limits.h>

/* If the directory's path has a space, a colon or a dollar sign, replaces it with that of a link to it. */
int runtime_link_directory(char directory[PATH_MAX], struct error *error);
