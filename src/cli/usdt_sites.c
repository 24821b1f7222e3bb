#include "cli/usdt_sites.h"

#include "arch/patch.h"
#include "base/text.h"
#include "cli/cli.h"
#include "elf/functions.h"
#include "elf/usdt/notes.h"
#include "event/event_format.h"

#include <inttypes.h>
#include <stdio.h>

/* When the site can get its jump. */
static const char *room_text(const struct usdt_window *window)
{
    if (window->hop.offset)
        return "at start";
    return window->is_one_instruction && arch_can_rewrite(window->start) ? "at any time"
                                                                         : "at start or attach";
}

static char *place_text(const struct function_list *functions, const char *module, uint64_t address)
{
    const struct function *function =
        functions->count ? &functions->items[function_list_index_at(functions, address)] : NULL;
    if (!function || !function->name || address - function->address >= function->size)
        return string_format("%s+0x%" PRIx64, module, address);
    struct function_name name;
    function_name_of(&name, function, module);
    return string_format("%s+0x%" PRIx64, name.text, address - function->address);
}

/* Returns whether the site has room. `refusal` is NULL, or applies to the whole file. */
static bool print_site(const struct usdt_note *note, const struct function_list *functions,
                       const char *module, const char *refusal)
{
    const struct usdt_window *window = function_list_usdt_window(functions, note->address);
    const char *obstacle = refusal ? refusal : usdt_window_obstacle(window);
    AUTO_FREE char *event = string_format(USDT_PREFIX "%s:%s", note->provider, note->name);
    AUTO_FREE char *place = place_text(functions, module, note->address);
    AUTO_FREE char *line = string_format(
        "%-43s %-31s %s%s%s", event, place, obstacle ? "skipped: " : room_text(window),
        obstacle ? obstacle : "", !obstacle && window->may_fault ? ", moving code that can fault" : "");
    AUTO_FREE char *safe = text_escape(line);
    puts(safe);
    return !obstacle;
}

int usdt_sites_print(const struct elf_file *file, const char *name, const char *path)
{
    struct usdt_notes notes;
    usdt_notes_init(&notes, file);
    struct function_list functions = {0};
    const char *refusal = functions_refusal(file);
    int result = notes.count ? function_list_init(&functions, file, path, 0) : 0;
    if (notes.count && result == 0 && !refusal)
        result = function_list_extend(
            &functions, file, path,
            FUNCTIONS_WITH_USDT | (functions_are_prepared(&functions, file) ? 0 : FUNCTIONS_BY_RELOCATION));
    char module[MODULE_NAME_BYTES];
    module_name(path, module);
    size_t with_room = 0;
    for (size_t i = 0; i < notes.count; i++)
        with_room += print_site(&notes.items[i], &functions, module,
                                result < 0 ? usdt_analysis_failure(result) : refusal);
    fflush(stdout);
    if (notes.count)
        say("%zu of these %zu sites have room", with_room, notes.count);
    else
        say("%s has no USDT probes", name);
    function_list_deinit(&functions);
    usdt_notes_deinit(&notes);
    return 0;
}
