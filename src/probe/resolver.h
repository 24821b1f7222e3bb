/* Finds where the value of an expression such as req->len lies. names.c builds a probe's arguments from that.
 */
#pragma once

#include "probe/code/parameters.h"
#include "probe/names.h"
#include "probe/operand.h"

struct resolver {
    struct probe_scope scope;
    struct span line;
    struct error *error;
    struct probe_definition head; /* with no arguments */
    struct probe_site site;
    bool is_open;
    size_t namesake; /* the index of the one for which names are being looked up */
    struct callee_file file;
    bool has_looked; /* for this namesake in debug information */
    enum entry_outcome entry;
    bool is_described; /* debug information has the namesake's parameters */
    struct callee callee;
    struct parameters parameters;
    char **warnings;
    uint64_t stale; /* a bit for each argument that may read stale memory, in any namesake */
    char *out;
};

/* Fails with an error that points at `at` in the line. Returns 0 if `reason` is NULL. */
int resolver_refuse(const struct resolver *resolver, const char *reason, const char *at);

/* Whether debug information describes the current namesake. If so, `callee` and `parameters` are set. */
bool resolver_describe_function(struct resolver *resolver);
/* The same for a `word` that cannot do without. */
int resolver_require_function(struct resolver *resolver, struct span word);

/* Takes a name, such as $arg1 or space::variable, off the start of `rest`. It may be empty. */
struct span resolver_take_identifier(struct span *rest);

/* These set `value` to a parameter or to the result. Each returns NULL, or why that cannot be fetched. */
const char *resolver_start_at_parameter(const struct resolver *resolver, const struct parameter *parameter,
                                        struct operand *value);
const char *resolver_start_at_result(struct resolver *resolver, struct operand *value);

/* Starts at the parameter, global variable or $retval called `name`, and follows the members in `rest`. */
int resolver_evaluate(struct resolver *resolver, struct span name, struct span *rest, struct operand *value);
