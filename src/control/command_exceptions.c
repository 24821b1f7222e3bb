#include "control/command_exceptions.h"

#include "event/function_choice.h"
#include "read/matching.h"

#include <errno.h>
#include <string.h>

struct command_overlap command_overlap(const struct settings *settings, const struct symbols *symbols,
                                       unsigned slot, struct span glob)
{
    struct command_overlap overlap = {0};
    struct function_name name;
    for (uint32_t id = 0;
         !(overlap.in_both && overlap.in_command_alone) && next_traceable(symbols, &id, &name);)
        if (settings_trigger_is_on(settings, slot, &name))
            *(glob_selects(glob, &name) ? &overlap.in_both : &overlap.in_command_alone) = true;
    return overlap;
}

bool commands_cover(const struct settings *settings, const struct symbols *symbols, uint64_t slots,
                    struct span glob)
{
    bool is_covered = false;
    FOR_EACH_SLOT (slot, slots)
        is_covered |= span_is(glob, settings->trigger_texts[slot].subject);
    struct function_name name;
    for (uint32_t id = 0; slots && next_traceable(symbols, &id, &name);) {
        if (!glob_selects(glob, &name))
            continue;
        if (!(settings_triggers_on(settings, &name) & slots))
            return false;
        is_covered = true;
    }
    return is_covered;
}

int command_add_exception(struct settings *settings, unsigned slot, struct span glob, struct error *error)
{
    size_t used = strlen(settings->command_exceptions);
    if (used + glob.length + sizeof "0\n" > COMMAND_EXCEPTIONS_BYTES)
        return FAIL(error, ENOSPC,
                    "the names that were taken out of commands have filled %zu KB; remove a command whole, "
                    "or use a glob",
                    COMMAND_EXCEPTIONS_BYTES / KB);
    settings->command_exceptions[used] = slot_mark(slot);
    stpcpy(mempcpy(settings->command_exceptions + used + 1, glob.start, glob.length), "\n");
    return 0;
}

void command_clear_exceptions(struct settings *settings, unsigned slot)
{
    char *end = settings->command_exceptions;
    const char *rest = end;
    for (struct span line; glob_list_next(&rest, &line);)
        if (*line.start != slot_mark(slot))
            end = (char *)memmove(end, line.start, line.length + 1) + line.length + 1;
    *end = '\0';
}
