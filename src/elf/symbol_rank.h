/* Which of the symbols at one address gives a function its name. */
#pragma once

#include "base/span.h"

#include <elf.h>
#include <string.h>

/*
 * Prefers "malloc" to "__libc_malloc", then a version that programs still link to, then the more public
 * binding. A rank is never 0.
 */
static inline uint8_t rank_symbol(const Elf64_Sym *symbol, const char *name, bool is_hidden_version)
{
    unsigned binding = ELF64_ST_BIND(symbol->st_info);
    const char *version = strchr(name, '@');
    bool is_default = !is_hidden_version && (!version || version[1] == '@');
    return (uint8_t)(1 + (binding != STB_LOCAL) * 8 + (name[0] != '_') * 4 + is_default * 2 +
                     (binding == STB_GLOBAL));
}

/* Of two symbols with the same rank, the shorter is the usual name: "sqrt", and not "sqrtf64". */
static inline bool symbol_outranks(uint8_t rank, const char *name, uint8_t other_rank, const char *other_name)
{
    if (rank != other_rank || !name || !other_name)
        return rank > other_rank;
    return span_find(span_of(name), '@') < span_find(span_of(other_name), '@');
}
