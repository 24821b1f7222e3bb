#include "cli/debug_search.h"

#include "cli/progress.h"
#include "cli/saving.h"

static void say_over_progress(const char *sentence)
{
    progress_clear();
    say_sentence(sentence);
}

static void show_download(uint64_t bytes, uint64_t total)
{
    if (!total)
        progress_clear();
    else
        progress_show("downloading, %s of %s", size_text(bytes).text, size_text(total).text);
}

/* All of a command's traces share it, so that folders are listed once, and a dead server is waited for once.
 */
static struct debug_search search = {.server = {.say = say_over_progress, .show_download = show_download}};

void take_debug_dir(const struct command *command, const char *path)
{
    struct error error;
    if (debug_search_add_folder(&search, path, &error) < 0)
        usage_error(command, "%s", error.text);
}

void use_debug_files(struct symbols *symbols, unsigned timeout_s)
{
    search.server.timeout_s = timeout_s;
    debug_files_use(symbols, &search);
}
