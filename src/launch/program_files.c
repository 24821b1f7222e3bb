#include "launch/program_files.h"

#include "base/io.h"
#include "base/memory.h"
#include "elf/elf_file.h"
#include "launch/launch.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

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
