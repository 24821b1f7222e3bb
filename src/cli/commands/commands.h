/* The commands. Each is one file in this folder, which parses its flags, calls the libraries, prints, and
 * picks the exit status. */
#pragma once

#include "cli/cli.h"

extern const struct command record_command;
extern const struct command info_command;
extern const struct command report_command;
extern const struct command profile_command;
extern const struct command why_command;
extern const struct command export_command;
extern const struct command symbolize_command;
extern const struct command top_command;
extern const struct command list_command;
extern const struct command stat_command;
extern const struct command hwlat_command;
extern const struct command run_command;
extern const struct command attach_command;
extern const struct command detach_command;
extern const struct command get_command;
extern const struct command set_command;
extern const struct command mount_command;
extern const struct command shell_command;
extern const struct command reset_command;
extern const struct command extract_command;
extern const struct command ls_command;
extern const struct command rm_command;
extern const struct command doctor_command;
