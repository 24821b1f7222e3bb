#include "elf/usdt/guard.h"

#include "arch/decoder.h"

/* The code between a guard and its site only works out the arguments, so it is short. */
#define MOST_STARTS 32
#define MOST_INSTRUCTIONS 1024

struct way_search {
    const struct elf_file *file;
    const struct decoder *decoder;
    uint64_t starts[MOST_STARTS];
    size_t count;
};

static void add_start(struct way_search *search, uint64_t address)
{
    for (size_t i = 0; i < search->count; i++)
        if (search->starts[i] == address)
            return;
    if (search->count < MOST_STARTS)
        search->starts[search->count++] = address;
}

/* Whether direct jumps lead from the first start to the site, without passing another guard. */
static bool leads_to(struct way_search search, uint64_t site)
{
    size_t left = MOST_INSTRUCTIONS;
    for (size_t i = 0; i < search.count; i++) {
        struct instruction instruction = {0};
        for (uint64_t address = search.starts[i]; left && !flow_stops(instruction.flow);
             address += instruction.length, left--) {
            struct cursor code = elf_bytes_at(search.file, address, PF_X);
            if (address == site)
                return true;
            if (arch_read_usdt_guard(code, address).bytes ||
                !decode(search.decoder, code, address, &instruction))
                break;
            if (instruction.target && !flow_is_call(instruction.flow))
                add_start(&search, instruction.target);
        }
    }
    return false;
}

bool usdt_find_guard(const struct elf_file *file, const Elf64_Sym *function, uint64_t site, uint64_t *address)
{
    struct decoder *decoder = decoder_create();
    size_t count = 0;
    struct cursor code = elf_bytes_at(file, function->st_value, PF_X);
    struct instruction instruction;
    for (uint64_t at = function->st_value;
         decoder && at - function->st_value < function->st_size && decode(decoder, code, at, &instruction);
         at += instruction.length, cursor_take(&code, instruction.length)) {
        struct usdt_guard guard = arch_read_usdt_guard(code, at);
        if (guard.bytes && leads_to((struct way_search){file, decoder, {guard.if_raised}, 1}, site)) {
            *address = at;
            count++;
        }
    }
    decoder_destroy(decoder);
    return count == 1;
}
