/* Parses the arguments in a USDT note. Each is SIZE@OPERAND, and a negative size means a signed value. */
#pragma once

#include "arch/usdt.h"
#include "base/span.h"

#define USDT_MAX_ARGUMENTS 12

struct usdt_type {
    uint8_t size; /* 0 if it is no number that a field can hold, such as a long double */
    bool is_signed;
    bool is_real;
};

struct usdt_argument {
    struct span text; /* of the operand */
    struct usdt_type type;
    struct usdt_operand operand;
};

/* Returns how many there are. Any beyond the limit are left out. */
size_t usdt_parse_arguments(const char *text, struct usdt_argument arguments[USDT_MAX_ARGUMENTS]);
