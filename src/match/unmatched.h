/* Looks in the files of a trail's modules for why a glob has selected nothing. */
#pragma once

#include "base/error.h"
#include "read/symbols.h"

/* As match_check_glob() and match_check_new_glob(), but with a better cause where the files show one. */
int unmatched_check_glob(struct symbols *symbols, struct span glob, struct error *error);
int unmatched_check_new_glob(struct symbols *symbols, struct span glob, struct error *error);
