#include "runtime/rebind.h"

#include <dlfcn.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static void *wrapper_named(const char *name)
{
#define WRAPPER(function)                                                                                    \
    {                                                                                                        \
#function, (void *)(function)                                                                        \
    }
    static const struct {
        const char *name;
        void *wrapper;
    } wrappers[] = {
        WRAPPER(dlopen), WRAPPER(dlmopen), WRAPPER(dlsym),   WRAPPER(dlvsym),
        WRAPPER(vfork), // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        WRAPPER(clone),  WRAPPER(prctl),   WRAPPER(syscall),
    };
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        if (strcmp(wrappers[i].name, name) == 0)
            return wrappers[i].wrapper;
    return NULL;
}

static void store_in_table(const struct dl_phdr_info *loaded, const struct elf_file *file, uint64_t address,
                           void *value)
{
    /* The loader protects the whole pages of this segment once it has relocated them. */
    const Elf64_Phdr *relro = elf_segment(file, PT_GNU_RELRO);
    bool is_protected = relro && address >= (relro->p_vaddr & ~(PAGE_BYTES - 1)) &&
                        address < ((relro->p_vaddr + relro->p_memsz) & ~(PAGE_BYTES - 1));
    void *page = (void *)((loaded->dlpi_addr + address) & ~(PAGE_BYTES - 1));
    if (is_protected && mprotect(page, PAGE_BYTES, PROT_READ | PROT_WRITE) < 0)
        return;
    STORE(*(void **)(loaded->dlpi_addr + address), value);
    if (is_protected)
        mprotect(page, PAGE_BYTES, PROT_READ);
}

void rebind_to_wrappers(const struct dl_phdr_info *loaded, const struct elf_file *file)
{
    static const char *const sections[] = {".rela.plt", ".rela.dyn"};
    const Elf64_Shdr *table = elf_section_of_type(file, SHT_DYNSYM);
    for (size_t i = 0; table && i < COUNT_OF(sections); i++) {
        struct cursor names = elf_strings(file, table->sh_link);
        struct cursor relocations = elf_section_bytes(file, elf_section_named(file, sections[i]));
        for (Elf64_Rela relocation; cursor_read(&relocations, sizeof relocation, &relocation);) {
            uint32_t type = ELF64_R_TYPE(relocation.r_info);
            struct cursor symbols = elf_section_bytes(file, table);
            Elf64_Sym symbol;
            cursor_take(&symbols, ELF64_R_SYM(relocation.r_info) * sizeof symbol);
            if ((type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) ||
                !cursor_read(&symbols, sizeof symbol, &symbol) || symbol.st_shndx != SHN_UNDEF ||
                symbol.st_name >= cursor_left(&names))
                continue;
            void *wrapper = wrapper_named((const char *)names.at + symbol.st_name);
            if (wrapper)
                store_in_table(loaded, file, relocation.r_offset, wrapper);
        }
    }
}
