#include "runtime/usdt/operands.h"

#include "elf/debug/debug_file.h"
#include "elf/usdt/symbols.h"

void operand_scope_deinit(struct operand_scope *scope)
{
    elf_close(&scope->debug_file);
}

static struct elf_symbols symbols_of(struct operand_scope *scope)
{
    if (elf_section_of_type(scope->file, SHT_SYMTAB))
        return elf_symbols(scope->file, SHT_SYMTAB);
    char found[PATH_MAX];
    if (!scope->has_searched)
        debug_file_open(&scope->debug_file, scope->file, scope->path, found);
    scope->has_searched = true;
    return scope->debug_file.size ? elf_symbols(&scope->debug_file, SHT_SYMTAB)
                                  : elf_symbols(scope->file, SHT_DYNSYM);
}

/* Adds what the operand's symbol stands for to `sum`. Returns as operand_locate() does. */
static const char *add_symbol(struct operand_scope *scope, uint64_t site, const struct usdt_operand *operand,
                              uint64_t *sum)
{
    struct span name = {operand->symbol, operand->symbol_length};
    if (span_starts_with(name, ".L"))
        return "the compiler has put it at a label that the file does not keep";
    Elf64_Sym symbol;
    if (!usdt_find_symbol(symbols_of(scope), name, site, &symbol) ||
        (ELF64_ST_TYPE(symbol.st_info) == STT_TLS) != operand->symbol_is_thread_local)
        return "it is in a variable whose symbol is stripped or not unique";
    const Elf64_Phdr *tls = elf_segment(scope->file, PT_TLS);
    *sum += symbol.st_value;
    /* In a program, the linker makes every access to its own variables count from the thread pointer. */
    if (!operand->symbol_is_thread_local)
        *sum += scope->loaded->dlpi_addr;
    else if (tls && !*scope->loaded->dlpi_name)
        *sum += (uint64_t)arch_program_tls_offset(tls);
    return NULL;
}

static bool locate_in_memory(const struct usdt_operand *operand, uint64_t sum, struct fetch_path *place)
{
    bool has_base = operand->base != USDT_NO_REGISTER;
    *place = (struct fetch_path){.source = has_base ? FETCH_REGISTER : FETCH_CONSTANT,
                                 .number = has_base ? operand->base : 0,
                                 .constant = has_base ? 0 : sum,
                                 .offsets = {has_base ? (int32_t)sum : 0},
                                 .step_count = 1,
                                 .index_register = operand->index,
                                 .index_scale = operand->scale,
                                 .adds_thread_pointer = operand->adds_thread_pointer};
    return !has_base || (int64_t)sum == (int32_t)sum;
}

static bool locate(const struct usdt_operand *operand, uint64_t sum, struct fetch_path *place)
{
    switch (operand->kind) {
    case USDT_CONSTANT:
        *place = (struct fetch_path){.source = FETCH_CONSTANT, .constant = sum};
        return true;
    case USDT_IN_REGISTER:
        *place =
            (struct fetch_path){.source = FETCH_REGISTER, .number = operand->base, .shift = operand->shift};
        return true;
    case USDT_IN_VECTOR:
        *place = (struct fetch_path){.source = FETCH_VECTOR, .number = operand->base};
        return true;
    case USDT_IN_MEMORY:
        return locate_in_memory(operand, sum, place);
    default:
        return false;
    }
}

const char *operand_locate(struct operand_scope *scope, uint64_t site, const struct usdt_argument *argument,
                           struct fetch_path *place)
{
    const struct usdt_operand *operand = &argument->operand;
    uint64_t sum = (uint64_t)operand->offset;
    const char *reason =
        argument->type.size && operand->symbol ? add_symbol(scope, site, operand, &sum) : NULL;
    if (argument->type.size && !reason && !locate(operand, sum, place))
        reason = "ftrail does not understand its operand";
    if (reason || !argument->type.size)
        *place = (struct fetch_path){.source = FETCH_NOTHING};
    place->bytes = argument->type.size;
    place->is_signed = argument->type.is_signed;
    return reason;
}
