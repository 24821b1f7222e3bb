/* The files that a program consists of, found without running it. */
#pragma once

typedef void path_callback(void *context, const char *path);
/* Visits the program, which is found as a shell would find it, and then the libraries that it starts with. */
void program_visit_files(const char *name, path_callback *visit, void *context);
