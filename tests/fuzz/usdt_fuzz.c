/* Takes any bytes as a program's USDT notes, and as the arguments of one note. */
#include "base/memory.h"
#include "event/print/printing.h"
#include "event/usdt/events.h"
#include "fuzz.h"

#include <assert.h>
#include <string.h>

#define IMAGE_BYTES (128 * KB)

/* A file with a segment of NOPs that is writable too, so that most addresses pass, and a section of notes. */
struct image {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    Elf64_Shdr sections[4];
    char names[64];
    uint8_t code[256];
    uint8_t notes[IMAGE_BYTES];
};

static struct elf_file file_with_notes(const uint8_t *data, size_t size)
{
    static const char names[] = "\0" USDT_SECTION "\0.stapsdt.base";
    static struct image image;
    size = min_u64(size, sizeof image.notes);
    /* They end where the image does, so that a read beyond them is caught. */
    size_t offset = sizeof image - size;
    image.header.e_shstrndx = 1;
    image.segment = (Elf64_Phdr){PT_LOAD, PF_R | PF_W | PF_X, offsetof(struct image, code),
                                 .p_filesz = sizeof image.code, .p_memsz = sizeof image.code};
    image.sections[1] = (Elf64_Shdr){0, SHT_STRTAB, .sh_offset = offsetof(struct image, names), sizeof names};
    image.sections[2] = (Elf64_Shdr){1, SHT_NOTE, .sh_offset = offset, size};
    image.sections[3] = (Elf64_Shdr){1 + sizeof USDT_SECTION, SHT_PROGBITS, .sh_addr = 1};
    memcpy(image.names, names, sizeof names);
    /* Finds the port's NOP, if that is one byte repeated. */
    for (int byte = 0; byte <= UINT8_MAX && !arch_is_usdt_nop(cursor_over(image.code, sizeof image.code));
         byte++)
        memset(image.code, byte, sizeof image.code);
    if (size)
        memcpy((uint8_t *)&image + offset, data, size);
    return (struct elf_file){.bytes = (const uint8_t *)&image,
                             .size = sizeof image,
                             .header = &image.header,
                             .segments = &image.segment,
                             .segment_count = 1,
                             .sections = image.sections,
                             .section_count = COUNT_OF(image.sections)};
}

/* The runtime indexes its saved registers with what the parser gives. */
static void check_arguments(const char *text)
{
    struct usdt_argument arguments[USDT_MAX_ARGUMENTS];
    for (size_t i = usdt_parse_arguments(text, arguments); i--;) {
        const struct usdt_operand *operand = &arguments[i].operand;
        bool has_base = operand->kind == USDT_IN_REGISTER ||
                        (operand->kind == USDT_IN_MEMORY && operand->base != USDT_NO_REGISTER);
        assert(!has_base || operand->base < DWARF_PROGRAM_COUNTER);
        assert(operand->kind != USDT_IN_VECTOR || operand->base < VECTOR_REGISTERS);
        assert(operand->index < DWARF_PROGRAM_COUNTER && arguments[i].type.size <= sizeof(uint64_t));
        assert(!operand->symbol || (operand->symbol_length && operand->symbol >= text &&
                                    operand->symbol + operand->symbol_length <= text + strlen(text)));
    }
}

static void print_event(const struct usdt_note *note, const struct usdt_shape *shape,
                        struct event_record record)
{
    static struct format_buffer buffer;
    static char text[EVENT_TEXT_MAX_BYTES];
    struct event_type type = {0};
    int result = usdt_event_format(note, shape, &buffer, &type.format);
    assert(result == 0);
    event_text(&type, record, NULL, text);
    event_type_deinit(&type);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = string_format("%.*s", (int)min_u64(size, 8 * KB), size ? (const char *)data : "");
    check_arguments(text);
    arch_read_usdt_guard(cursor_over(data, size), 0);

    struct elf_file file = file_with_notes(data, size);
    struct usdt_notes notes;
    usdt_notes_init(&notes, &file);
    AUTO_FREE struct usdt_shape *shapes = allocate_zeroed(notes.count + 1, sizeof *shapes);
    usdt_find_shapes(&notes, shapes);
    for (size_t i = 0; i < notes.count; i++) {
        assert(!i || notes.items[i - 1].address <= notes.items[i].address);
        check_arguments(notes.items[i].arguments);
        print_event(&notes.items[i], &shapes[i], (struct event_record){data, size});
    }
    usdt_notes_deinit(&notes);
    return 0;
}
