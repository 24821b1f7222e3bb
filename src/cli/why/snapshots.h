/* The snapshots that --slower has saved, as a question for "ftrail why". */
#pragma once

#include "read/files/inputs.h"
#include "views/why/why_view.h"

struct snapshot_set {
    ARRAY(struct why_snapshot) all;
};

/* Whether any of its files is a snapshot. If not, there is no need to open them again for a set. */
bool trace_has_snapshots(const struct trace *trace);
/* It stays empty unless every file is a snapshot of a slow call, and all are of one function or span. */
void snapshot_set_init(struct snapshot_set *set, struct path_list paths);
void snapshot_set_deinit(struct snapshot_set *set);

/* Asks about their function, and about calls as slow as the least of them, unless the request says otherwise.
 */
void snapshot_set_ask(const struct snapshot_set *set, struct why_request *request);
/* Finds each one's call in the answer. */
void snapshot_set_match(struct snapshot_set *set, const struct why *why);

/* Says in one line for each file why its call was slow. It says nothing of other snapshots. */
void say_why_of_snapshots(struct path_list paths);
