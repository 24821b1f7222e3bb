#include "control/program_events.h"

#include "base/io.h"
#include "control/event_choice.h"
#include "event/builtin_events.h"
#include "event/event_rules.h"
#include "event/event_sites.h"
#include "launch/launch.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

void program_events_add(struct symbols *symbols, const struct elf_file *file)
{
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    struct site_table table = site_table_of_file(file);
    struct event_format format;
    for (size_t i = 0; i < table.count; i++)
        if (table.sites[i].type != FTRAIL_SITE_PRINTK &&
            site_describe(&table, &table.sites[i], buffer, &format))
            symbols_add_format(symbols, &format);
}

void builtin_events_add(struct symbols *symbols)
{
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    for (enum builtin_event event = 0; event < BUILTIN_COUNT; event++) {
        struct event_format format = builtin_format(event, buffer);
        symbols_add_format(symbols, &format);
    }
}

void builtin_events_publish(const struct live_instance *instance)
{
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    for (enum builtin_event event = 0; event < BUILTIN_COUNT && live_is_changeable(instance->live); event++) {
        struct event_format format = builtin_format(event, buffer);
        trail_publish_event(&instance->live->trail, format.head, format.size);
    }
}

bool program_takes_snapshots(const char *program)
{
    struct elf_file file;
    bool takes = elf_open(&file, program) == 0 && elf_imports(&file, "ftrail_snapshot");
    elf_close(&file);
    return takes;
}

static void add_file(void *symbols, const char *path)
{
    struct elf_file file;
    if (elf_open(&file, path) == 0)
        program_events_add(symbols, &file);
    elf_close(&file);
}

/* The program's own loader knows where its libraries are, and lists them without running anything. */
static void visit_libraries(const struct elf_file *file, const char *program, path_callback *visit,
                            void *context)
{
    const Elf64_Phdr *segment = elf_segment(file, PT_INTERP);
    struct cursor name = segment ? elf_bytes_at(file, segment->p_vaddr, PF_R) : (struct cursor){0};
    FILE *list = name.at ? open_spool(false) : NULL;
    if (!list)
        return;
    AUTO_FREE char *loader =
        string_format("%.*s", (int)min_u64(cursor_left(&name), PATH_MAX), (const char *)name.at);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(list), STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child;
    if (posix_spawn(&child, loader, &actions, NULL, (char *[]){loader, "--list", (char *)program, NULL},
                    environ) == 0)
        waitpid(child, NULL, 0);
    posix_spawn_file_actions_destroy(&actions);

    rewind(list);
    /* "\tNAME => PATH (0xADDRESS)", or without the name. */
    for (char line[2 * PATH_MAX]; fgets(line, sizeof line, list);) {
        char *arrow = strstr(line, " => ");
        char *address = strrchr(line, '(');
        if (address && address > line) {
            address[-1] = '\0';
            visit(context, arrow && arrow + strlen(" => ") < address ? arrow + strlen(" => ") : line + 1);
        }
    }
    fclose(list);
}

void program_visit_files(const char *name, path_callback *visit, void *context)
{
    char program[PATH_MAX];
    struct elf_file file;
    if (launch_find_program(name, program, &(struct error){0}) < 0 || elf_open(&file, program) < 0)
        return;
    AUTO_FREE char *real_path = realpath(program, NULL);
    visit(context, real_path ? real_path : program);
    if (real_path)
        visit_libraries(&file, real_path, visit, context);
    elf_close(&file);
}

void program_events_add_all(struct symbols *symbols, const char *name)
{
    program_visit_files(name, add_file, symbols);
}

int program_events_check_filters(const char *program, const struct settings *settings, enum listener listener,
                                 struct error *error)
{
    const char *filters = settings->events[listener].filters;
    uint64_t conditions = 0;
    FOR_EACH_SLOT (slot, settings->event_triggers)
        conditions |= settings->trigger_texts[slot].filter[0] ? slot_bit(slot) : 0;
    if (!*filters && !conditions)
        return 0;
    struct symbols symbols = {0};
    program_events_add_all(&symbols, program);
    builtin_events_add(&symbols);
    int result = 0;
    for (struct filter_rule rule; result == 0 && filter_rule_next(&filters, &rule);)
        result = events_check_filter(&symbols, rule.pattern, rule.text, error);
    FOR_EACH_SLOT (slot, conditions) {
        const struct trigger_text *text = &settings->trigger_texts[slot];
        result = result < 0
                     ? result
                     : events_check_filter(&symbols, span_of(text->subject), span_of(text->filter), error);
    }
    symbols_deinit(&symbols);
    return result;
}
