/* Tells from their names that a parameter is the length of the characters that the one before it points to.
 */
#pragma once

#include "probe/code/parameters.h"

bool parameter_is_length_of(const struct parameter *length, const struct parameter *text);
