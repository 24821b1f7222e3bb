#include "elf/usdt/notes.h"

#include "arch/usdt.h"
#include "base/pages.h"
#include "base/span.h"

#include <errno.h>
#include <ftrail/abi.h>
#include <string.h>

#define NOTE_OWNER "stapsdt"
#define NOTE_TYPE 3

struct note_addresses {
    uint64_t site;
    uint64_t base; /* where the section .stapsdt.base was when the note was made */
    uint64_t semaphore;
};

/* The addresses of the gates of ftrail's own sites, as a hash table in which 0 marks a free cell. */
struct gate_set {
    uint64_t *cells;
    size_t size;
};

static uint64_t *gate_cell(const struct gate_set *gates, uint64_t address)
{
    size_t index = address / sizeof(struct ftrail_gate) % gates->size;
    while (gates->cells[index] && gates->cells[index] != address)
        index = (index + 1) % gates->size;
    return &gates->cells[index];
}

static int gate_set_init(struct gate_set *gates, const struct elf_file *file)
{
    const Elf64_Shdr *section = elf_section_named(file, "ftrail_sites");
    struct cursor sites = elf_section_bytes(file, section);
    gates->size = 2 * (cursor_left(&sites) / sizeof(struct ftrail_site)) + 1;
    if (!(gates->cells = pages_create(gates->size * sizeof *gates->cells)))
        return -ENOMEM;
    uint64_t offset = offsetof(struct ftrail_site, gate);
    for (struct ftrail_site site; cursor_read(&sites, sizeof site, &site); offset += sizeof site) {
        uint64_t gate = section->sh_addr + offset + (uint64_t)(int64_t)site.gate;
        *gate_cell(gates, gate) = gate;
    }
    return 0;
}

static const char *take_text(struct cursor *bytes)
{
    return cursor_take(bytes,
                       span_find((struct span){(const char *)bytes->at, cursor_left(bytes)}, '\0') + 1);
}

static bool is_name(const char *text)
{
    size_t length = 0;
    while (text && (is_word_character(text[length]) || text[length] == '-' || text[length] == '$'))
        length++;
    return length && length < USDT_NAME_BYTES && !text[length];
}

static bool can_count_at(const struct elf_file *file, uint64_t address)
{
    const Elf64_Phdr *sealed = elf_segment(file, PT_GNU_RELRO);
    if (address % sizeof(uint16_t) || (sealed && address - sealed->p_vaddr < sealed->p_memsz))
        return false;
    for (const Elf64_Phdr *segment = file->segments; segment < file->segments + file->segment_count;
         segment++)
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) &&
            range_fits(address - segment->p_vaddr, sizeof(uint16_t), segment->p_memsz))
            return true;
    return false;
}

/* A tool such as prelink moves a module's sections, but leaves the addresses in its notes as they were. */
static bool read_note(const struct elf_file *file, const Elf64_Shdr *base, struct cursor bytes,
                      struct usdt_note *note)
{
    struct note_addresses addresses;
    cursor_read(&bytes, sizeof addresses, &addresses);
    uint64_t moved = base && addresses.base ? base->sh_addr - addresses.base : 0;
    note->address = addresses.site + moved;
    note->semaphore = addresses.semaphore ? addresses.semaphore + moved : 0;
    note->provider = take_text(&bytes);
    note->name = take_text(&bytes);
    note->arguments = cursor_left(&bytes) ? take_text(&bytes) : "";
    /* The linker gives the address 0 to a site whose code it has discarded. */
    return is_name(note->provider) && is_name(note->name) && note->arguments && addresses.site &&
           arch_is_usdt_nop(elf_bytes_at(file, note->address, PF_X)) &&
           (!note->semaphore || can_count_at(file, note->semaphore));
}

/* Shell's sort, since qsort() may call malloc. The notes are nearly in order already. */
static void sort_notes(struct usdt_notes *notes)
{
    for (size_t gap = notes->count; gap > 1;) {
        gap = gap / 3 + 1;
        for (size_t i = gap; i < notes->count; i++) {
            struct usdt_note note = notes->items[i];
            size_t to = i;
            for (; to >= gap && notes->items[to - gap].address > note.address; to -= gap)
                notes->items[to] = notes->items[to - gap];
            notes->items[to] = note;
        }
    }
}

static void add_notes(struct usdt_notes *notes, const struct elf_file *file, struct cursor bytes,
                      const struct gate_set *gates)
{
    const Elf64_Shdr *base = elf_section_named(file, ".stapsdt.base");
    for (Elf64_Nhdr head; cursor_read(&bytes, sizeof head, &head);) {
        const char *owner = cursor_take(&bytes, round_up(head.n_namesz, sizeof(uint32_t)));
        const void *description = cursor_take(&bytes, head.n_descsz);
        struct usdt_note note = {0};
        if (!bytes.failed && head.n_type == NOTE_TYPE && head.n_namesz == sizeof NOTE_OWNER &&
            memcmp(owner, NOTE_OWNER, sizeof NOTE_OWNER) == 0 &&
            read_note(file, base, cursor_over(description, head.n_descsz), &note) &&
            !(note.semaphore && *gate_cell(gates, note.semaphore)))
            notes->items[notes->count++] = note;
        cursor_take(&bytes, -head.n_descsz % sizeof(uint32_t));
    }
}

static bool are_namesakes(const struct usdt_note *one, const struct usdt_note *other)
{
    return strcmp(one->name, other->name) == 0 && strcmp(one->provider, other->provider) == 0;
}

/* Also drops a note that repeats another, as one does when a linker folds two copies of a function. */
static int link_namesakes(struct usdt_notes *notes)
{
    /* A hash table, with 1 + the index of each probe's last note so far. */
    size_t size = 2 * notes->count + 1;
    uint32_t *cells = pages_create(size * sizeof *cells);
    if (!cells)
        return -ENOMEM;
    uint32_t kept = 0;
    for (size_t i = 0; i < notes->count; i++) {
        struct usdt_note note = notes->items[i];
        size_t cell = hash_bytes(HASH_SEED, note.name, strlen(note.name)) % size;
        while (cells[cell] && !are_namesakes(&notes->items[cells[cell] - 1], &note))
            cell = (cell + 1) % size;
        struct usdt_note *last = cells[cell] ? &notes->items[cells[cell] - 1] : NULL;
        if (last && last->address == note.address)
            continue;
        if (last)
            last->next_namesake = kept;
        note.first_namesake = last ? last->first_namesake : kept;
        notes->items[kept++] = note;
        cells[cell] = kept;
    }
    notes->count = kept;
    pages_destroy(cells, size * sizeof *cells);
    return 0;
}

int usdt_notes_init(struct usdt_notes *notes, const struct elf_file *file)
{
    struct cursor bytes = elf_section_bytes(file, elf_section_named(file, USDT_SECTION));
    *notes = (struct usdt_notes){.capacity = cursor_left(&bytes) /
                                             (sizeof(Elf64_Nhdr) + sizeof(struct note_addresses))};
    if (!notes->capacity)
        return 0;
    struct gate_set gates;
    if (gate_set_init(&gates, file) == 0 &&
        (notes->items = pages_create(notes->capacity * sizeof *notes->items))) {
        add_notes(notes, file, bytes, &gates);
        sort_notes(notes);
    }
    pages_destroy(gates.cells, gates.size * sizeof *gates.cells);
    int result = notes->items ? link_namesakes(notes) : -ENOMEM;
    if (result < 0)
        usdt_notes_deinit(notes);
    return result;
}

void usdt_notes_deinit(struct usdt_notes *notes)
{
    pages_destroy(notes->items, notes->capacity * sizeof *notes->items);
    *notes = (struct usdt_notes){0};
}
