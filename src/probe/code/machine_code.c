#include "probe/code/machine_code.h"

#define KNOWN_STEP_BITS 15

struct known_step {
    uint64_t address; /* 0 if the entry is empty */
    struct step step;
};

static int compare_places(const void *a, const void *b)
{
    uint64_t first = ((const Elf64_Rela *)a)->r_offset;
    uint64_t second = ((const Elf64_Rela *)b)->r_offset;
    return (first > second) - (first < second);
}

static void list_imports(struct machine_code *code)
{
    const struct elf_file *file = &code->file;
    for (size_t i = 0; i < file->section_count; i++) {
        const Elf64_Shdr *section = &file->sections[i];
        struct cursor bytes = elf_section_bytes(file, section->sh_type == SHT_RELA ? section : NULL);
        for (Elf64_Rela relocation; cursor_read(&bytes, sizeof relocation, &relocation);)
            if (ELF64_R_SYM(relocation.r_info))
                ARRAY_PUSH(code->imports, relocation);
    }
    if (code->imports.count)
        qsort(code->imports.items, code->imports.count, sizeof *code->imports.items, compare_places);
}

void machine_code_init(struct machine_code *code, const char *path)
{
    *code = (struct machine_code){0};
    struct decoder *decoder = elf_open(&code->file, path) == 0 ? decoder_create() : NULL;
    if (decoder && decoder_enable_steps(decoder) == 0)
        code->decoder = decoder;
    else
        decoder_destroy(decoder);
    code->known_steps = allocate_zeroed(1 << KNOWN_STEP_BITS, sizeof *code->known_steps);
    list_imports(code);
}

void machine_code_deinit(struct machine_code *code)
{
    free(code->references.items);
    free(code->imports.items);
    free(code->known_steps);
    decoder_destroy(code->decoder);
    elf_close(&code->file);
}

bool machine_code_step(const struct machine_code *code, uint64_t address, struct step *step)
{
    if (!code->decoder)
        return false;
    /* Neighbours stay together, and few instructions are shorter than two bytes. */
    struct known_step *known =
        &code->known_steps[(address / 2 + hash_address(address >> KNOWN_STEP_BITS, KNOWN_STEP_BITS)) %
                           (1 << KNOWN_STEP_BITS)];
    if (address && known->address == address) {
        *step = known->step;
        return true;
    }
    if (!decode_step(code->decoder, elf_bytes_at(&code->file, address, PF_X), address, step))
        return false;
    *known = (struct known_step){address, *step};
    return true;
}

const char *machine_code_import_at(const struct machine_code *code, uint64_t got_word)
{
    const Elf64_Rela *import = code->imports.count
                                   ? bsearch(&(Elf64_Rela){.r_offset = got_word}, code->imports.items,
                                             code->imports.count, sizeof *import, compare_places)
                                   : NULL;
    return import ? elf_symbol_at(elf_symbols(&code->file, SHT_DYNSYM), ELF64_R_SYM(import->r_info),
                                  &(Elf64_Sym){0})
                  : NULL;
}

static int compare_targets(const void *a, const void *b)
{
    uint64_t first = ((const struct reference *)a)->target;
    uint64_t second = ((const struct reference *)b)->target;
    return (first > second) - (first < second);
}

static void note_reference(struct reference reference, void *context)
{
    struct machine_code *code = context;
    ARRAY_PUSH(code->references, reference);
}

static bool is_within(const Elf64_Shdr *section, uint64_t address)
{
    return section && address - section->sh_addr < section->sh_size;
}

/* Other sections, such as the list of patch sites, hold addresses that the optimiser never saw. */
static void find_in_data(struct machine_code *code, const Elf64_Shdr *section)
{
    const Elf64_Shdr *variables = elf_section_named(&code->file, ".data");
    const Elf64_Shdr *constants = elf_section_named(&code->file, ".data.rel.ro");
    struct cursor bytes = elf_section_bytes(&code->file, section);
    for (Elf64_Rela relocation; cursor_read(&bytes, sizeof relocation, &relocation);)
        if (ELF64_R_TYPE(relocation.r_info) == ELF_RELOCATION_RELATIVE &&
            (is_within(variables, relocation.r_offset) || is_within(constants, relocation.r_offset)))
            ARRAY_PUSH(code->references, (struct reference){.target = (uint64_t)relocation.r_addend});
}

const struct reference *machine_code_references(struct machine_code *code, uint64_t address, size_t *count)
{
    for (size_t i = 0; !code->has_references && i < code->file.section_count; i++) {
        if (code->file.sections[i].sh_flags & SHF_EXECINSTR)
            arch_find_references(elf_section_bytes(&code->file, &code->file.sections[i]),
                                 code->file.sections[i].sh_addr, note_reference, code);
        else if (code->file.sections[i].sh_type == SHT_RELA)
            find_in_data(code, &code->file.sections[i]);
    }
    struct reference *all = code->references.items;
    if (!code->has_references && all)
        qsort(all, code->references.count, sizeof *all, compare_targets);
    code->has_references = true;
    *count = 0;
    const struct reference *first = all ? bsearch(&(struct reference){.target = address}, all,
                                                  code->references.count, sizeof *all, compare_targets)
                                        : NULL;
    while (first && first > all && first[-1].target == address)
        first--;
    while (first && first + *count < all + code->references.count && first[*count].target == address)
        ++*count;
    return first;
}
