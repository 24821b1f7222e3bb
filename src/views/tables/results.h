/* Turns the result of each analysis into a table. The table must be empty, and gets its own copies of all
 * texts. */
#pragma once

#include "analysis/activity.h"
#include "analysis/durations.h"
#include "analysis/memory_profile.h"
#include "analysis/profile.h"
#include "analysis/profile_change.h"
#include "views/tables/table.h"

void profile_tabulate(const struct profile *profile, struct table *table);
void tree_profile_tabulate(const struct tree_profile *profile, struct table *table);
/*
 * The greatest change of self time comes first; or of calls, if a trace has no times; or in a tree, of total
 * time. Outside a tree, the changes that exceed the noise come before all others.
 */
void profile_change_tabulate(const struct profile_change *change, struct table *table);

void duration_counts_tabulate(const struct duration_counts *counts, struct table *table);
void slowest_calls_tabulate(const struct slowest_calls *slowest, struct table *table);

/* The site that allocated the most bytes comes first. `with_total` puts a row for all sites before it. */
void memory_profile_tabulate(const struct memory_profile *profile, bool with_total, struct table *table);

/* In both tables, the highest rate comes first. */
void activity_tabulate_functions(const struct activity_rates *rates, struct table *table);
void activity_tabulate_events(const struct activity_rates *rates, struct table *table);
