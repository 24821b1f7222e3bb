#include "cli/saving.h"

#include "cli/cli.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

int open_output_file(struct output_file *file, const char *path)
{
    struct error error;
    if (output_file_open(file, path, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    if (file->is_numbered)
        say("another command is writing %s, so this one writes %s", path, file->name);
    return 0;
}

/* Returns a space and `path`, quoted for a shell; or nothing if it is the default. The caller frees it. */
static char *path_argument(const char *path)
{
    if (strcmp(path, DEFAULT_FILE) == 0)
        return string_copy("");
    const char *quote = "";
    if (strpbrk(path, " \t'$&;|<>()*?[]#!"))
        quote = strchr(path, '\'') ? "\"" : "'";
    return string_format(" %s%s%s%s", quote, path[0] == '-' ? "./" : "", path, quote);
}

void say_saved(const struct recorder_totals *totals, const char *path, const char *cure_for_loss)
{
    uint64_t lost = totals->overwritten + totals->dropped + totals->unsaved;
    AUTO_FREE char *cure = lost ? string_format(" (%s)", cure_for_loss) : string_copy("");
    AUTO_FREE char *argument = path_argument(path);
    AUTO_FREE char *calls =
        string_format("%" PRIu64 " call%s, ", totals->calls, totals->calls == 1 ? "" : "s");
    AUTO_FREE char *events =
        string_format("%" PRIu64 " event%s, ", totals->events, totals->events == 1 ? "" : "s");
    AUTO_FREE char *hists =
        string_format("%" PRIu64 " histogram%s, ", totals->hists, totals->hists == 1 ? "" : "s");
    bool has_only_hists = totals->hists && !totals->calls && !totals->events;
    say("%s%s%s%" PRIu64 " records lost%s, %s in %s; next: ftrail report%s%s",
        totals->calls || (!totals->events && !totals->hists) ? calls : "", totals->events ? events : "",
        totals->hists ? hists : "", lost, cure, size_text(totals->bytes).text, path,
        has_only_hists ? " --hist" : "", argument);
}

void say_hist_drops(uint64_t dropped)
{
    if (dropped)
        say("%" PRIu64
            " hits found their histogram full, and are not in its rows; give the trigger a larger :size=",
            dropped);
}
