#include "runtime/patch/debug_image.h"

#include "arch/arch.h"
#include "runtime/core/dynamic.h"
#include "runtime/core/loader.h"
#include "runtime/core/runtime.h"
#include "runtime/patch/state.h"

#include <elf.h>

#define SHOWN_NAME "ftrail_trampoline"

enum {
    NO_ACTION,
    ADDS_IMAGE,
    REMOVES_IMAGE
};

struct debug_entry {
    struct debug_entry *next;
    struct debug_entry *previous;
    const void *file;
    uint64_t file_bytes;
};

enum {
    TEXT = 1,
    EH_FRAME,
    DEBUG_INFO,
    DEBUG_ABBREV,
    SYMBOLS,
    NAMES,
    SECTION_COUNT
};

/*
 * To gdb, a trampoline looks like a call, and `next` would step over that with a breakpoint at its return
 * address, which lies within the window's jump. So the symbol has the name of a thunk that gdb steps through
 * instead. The name that gdb shows comes from the DWARF.
 */
#define NAME_LIST(X)                                                                                         \
    X(none, "")                                                                                              \
    X(text, ".text")                                                                                         \
    X(eh_frame, ".eh_frame")                                                                                 \
    X(debug_info, ".debug_info")                                                                             \
    X(debug_abbrev, ".debug_abbrev")                                                                         \
    X(symbols, ".symtab")                                                                                    \
    X(names, ".strtab")                                                                                      \
    X(thunk, DEBUGGER_THUNK_NAME)
#define NAME_MEMBER(member, text) char member[sizeof(text)];
#define NAME_VALUE(member, text) text,

struct image_names {
    NAME_LIST(NAME_MEMBER)
};

enum {
    TAG_COMPILE_UNIT = 0x11,
    TAG_SUBPROGRAM = 0x2e,
    AT_NAME = 0x03,
    AT_LOW_PC = 0x11,
    AT_HIGH_PC = 0x12,
    FORM_ADDRESS = 0x01,
    FORM_STRING = 0x08,
};

struct debug_node {
    uint8_t abbreviation;
    char name[sizeof SHOWN_NAME];
    uint64_t start;
    uint64_t end;
} __attribute__((packed));

struct debug_unit {
    uint32_t length;
    uint16_t version;
    uint32_t abbreviations;
    uint8_t address_bytes;
    struct debug_node unit;
    struct debug_node function;
    uint8_t end_of_children;
} __attribute__((packed));

#define NODE_ATTRIBUTES AT_NAME, FORM_STRING, AT_LOW_PC, FORM_ADDRESS, AT_HIGH_PC, FORM_ADDRESS, 0, 0
#define ABBREVIATIONS 1, TAG_COMPILE_UNIT, true, NODE_ATTRIBUTES, 2, TAG_SUBPROGRAM, false, NODE_ATTRIBUTES, 0

struct debug_image {
    Elf64_Ehdr header;
    Elf64_Shdr sections[SECTION_COUNT];
    Elf64_Sym symbols[2];
    struct debug_entry entry;
    struct debug_unit debug_info;
    uint8_t debug_abbrev[sizeof((uint8_t[]){ABBREVIATIONS})];
    struct image_names names;
};

_Static_assert(sizeof(struct debug_image) <= DEBUG_IMAGE_BYTES, "an image fits");

#define NAME_AT(member) offsetof(struct image_names, member)
#define SECTION(member, type)                                                                                \
    .sh_name = NAME_AT(member), .sh_type = (type), .sh_offset = offsetof(struct debug_image, member),        \
    .sh_size = sizeof image->member

static void describe(struct debug_image *image, uintptr_t code, size_t code_bytes, size_t table_bytes)
{
    *image = (struct debug_image){
        .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_type = ET_EXEC,
                   .e_machine = ELF_MACHINE,
                   .e_version = EV_CURRENT,
                   .e_shoff = offsetof(struct debug_image, sections),
                   .e_ehsize = sizeof(Elf64_Ehdr),
                   .e_shentsize = sizeof(Elf64_Shdr),
                   .e_shnum = SECTION_COUNT,
                   .e_shstrndx = NAMES},
        .sections = {[TEXT] = {NAME_AT(text), SHT_NOBITS, SHF_ALLOC | SHF_EXECINSTR, code,
                               .sh_size = code_bytes},
                     [EH_FRAME] = {NAME_AT(eh_frame), SHT_PROGBITS, SHF_ALLOC,
                                   (uintptr_t)image + DEBUG_IMAGE_BYTES, DEBUG_IMAGE_BYTES,
                                   .sh_size = table_bytes},
                     [DEBUG_INFO] = {SECTION(debug_info, SHT_PROGBITS)},
                     [DEBUG_ABBREV] = {SECTION(debug_abbrev, SHT_PROGBITS)},
                     [SYMBOLS] = {SECTION(symbols, SHT_SYMTAB), .sh_link = NAMES, .sh_info = 2,
                                  .sh_entsize = sizeof(Elf64_Sym)},
                     [NAMES] = {SECTION(names, SHT_STRTAB)}},
        .symbols = {[1] = {NAME_AT(thunk), ELF64_ST_INFO(STB_LOCAL, STT_FUNC), 0, TEXT, code, code_bytes}},
        .entry = {.next = debug_images.first, .file = image, .file_bytes = DEBUG_IMAGE_BYTES + table_bytes},
        .debug_info = {.length = sizeof image->debug_info - sizeof image->debug_info.length,
                       .version = 2,
                       .address_bytes = sizeof code,
                       .unit = {1, SHOWN_NAME, code, code + code_bytes},
                       .function = {2, SHOWN_NAME, code, code + code_bytes}},
        .debug_abbrev = {ABBREVIATIONS},
        .names = {NAME_LIST(NAME_VALUE)},
    };
}

/* gdb keeps a breakpoint here. */
EXPORT_FOR_DEBUGGER(debug_images_have_changed, __jit_debug_register_code);
EXPORTED __attribute__((noinline)) void debug_images_have_changed(void)
{
    __asm__("" : : : "memory");
}

static void announce(uint32_t action, struct debug_entry *entry)
{
    /* gdb takes the program's own list for a copy of this one, and would repeat that list's last change. */
    if (dynamic_find(loader.first_module, "__jit_debug_descriptor"))
        return;
    debug_images.action = action;
    debug_images.changed = entry;
    debug_images_have_changed();
    debug_images.action = NO_ACTION;
}

void debug_image_add(void *memory, const uint8_t *code, size_t code_bytes, size_t table_bytes)
{
    struct debug_image *image = memory;
    describe(image, (uintptr_t)code, code_bytes, table_bytes);
    if (image->entry.next)
        image->entry.next->previous = &image->entry;
    /* A debugger may attach, or the process may dump core, at any moment. */
    STORE_RELEASE(debug_images.first, &image->entry);
    announce(ADDS_IMAGE, &image->entry);
}

void debug_image_remove(void *memory)
{
    struct debug_entry *entry = &((struct debug_image *)memory)->entry;
    *(entry->previous ? &entry->previous->next : &debug_images.first) = entry->next;
    if (entry->next)
        entry->next->previous = entry->previous;
    announce(REMOVES_IMAGE, entry);
}
