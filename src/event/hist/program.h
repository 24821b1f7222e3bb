/*
 * A hist trigger, compiled for one event's format. A program is a list of steps. Each gives a value, from the
 * event or from earlier steps. Writers read a program without a lock, so it never changes once it is in use.
 */
#pragma once

#include "event/event_format.h"
#include "event/hist/table.h"
#include "event/hist/variables.h"

#define HIST_MAX_STEPS 96
#define HIST_MAX_REFERENCES 16

enum hist_operation {
    STEP_CONSTANT,
    STEP_INTEGER_FIELD,
    STEP_REAL_FIELD,
    STEP_TEXT_FIELD,
    STEP_STACK_FIELD,
    STEP_EVENT_ID,
    STEP_TID,
    STEP_CPU,
    STEP_COMM,
    STEP_TIME,
    STEP_STACK,
    STEP_REFERENCE, /* `number` is an index into `references` */
    /* The rest have operands. */
    STEP_CODE_ADDRESS, /* gives its operand the process's image */
    STEP_LOG2,
    STEP_BUCKET, /* `number` is the buckets' size */
    STEP_NEGATE,
    STEP_ADD,
    STEP_SUBTRACT,
    STEP_MULTIPLY,
    STEP_DIVIDE,
};

struct hist_step {
    uint64_t number; /* for a field of a probe: its bit in the mask at `faults_offset`; else 0 */
    uint16_t faults_offset;
    uint16_t offset;
    uint16_t size;
    uint8_t operation;
    uint8_t operands[2];
    bool is_signed : 1;
    bool is_dynamic : 1;
};

/* Another trigger's variable. */
struct hist_reference {
    struct hist_table table;
    struct hist_room room;
    struct hist_source source;
    bool consumes; /* as in the kernel, arithmetic on a variable unsets it */
};

struct hist_compiled_action {
    uint64_t synthetic_key;
    uint8_t handler;
    uint8_t deed;
    uint8_t tracked;         /* a step */
    uint8_t first_parameter; /* an index into `parameters` */
    uint8_t parameter_count;
};

/* All the lists of bytes here hold the indices of steps. */
struct hist_program {
    uint32_t id; /* of its trigger */
    uint8_t slot;
    /* Its keys are integers of the event or the thread, and it only adds up integer fields. */
    bool is_plain;
    bool reads_time;
    bool ranks_snapshots; /* a recording keeps only the snapshot of its greatest maximum */
    uint8_t key_steps;    /* the steps before this one give the keys, and need no reference */
    uint8_t step_count;
    uint8_t variable_count;
    uint8_t reference_count;
    uint8_t action_count;
    bool may_fault;      /* some step reads a field of a probe */
    uint32_t copy_words; /* the room for all references' values, and for a stack */
    uint8_t values[HIST_MAX_VALUES];
    uint8_t cells[HIST_CELLS];
    struct hist_layout layout;
    struct hist_step steps[HIST_MAX_STEPS];
    uint8_t parameters[HIST_MAX_TERMS];
    struct hist_compiled_action actions[HIST_MAX_ACTIONS];
    struct hist_reference references[HIST_MAX_REFERENCES];
};

enum hist_unit {
    UNIT_NONE,
    UNIT_NANOSECONDS,
    UNIT_MICROSECONDS,
};

/* What is known of a value before any hit. */
struct hist_traits {
    uint8_t kind; /* HIST_NOTHING if it is not known */
    uint8_t unit;
    /* The field that it is a copy of, or NULL. */
    const struct event_format *format;
    const struct catalog_field *field;
};

typedef struct hist_traits hist_cell_traits[HIST_CELLS];

/* The caller sets the first four members. The struct is too large for a hook's stack. */
struct hist_compilation {
    struct hist_scope scope;
    const struct event_format *format; /* NULL if the event is not known yet: any field is then accepted */
    const char *synthetic_events;      /* the top instance's setting */
    const hist_cell_traits *others;    /* by slot; NULL if the other triggers' types are not known */

    struct hist_program program;
    struct hist_traits traits[HIST_MAX_STEPS];
    struct hist_failure failure;
    /* If it has failed because no trigger keeps a field of another event: that parameter, and its action. */
    const struct hist_term *unkept_field;
    const struct hist_action *unkept_action;
    uint8_t variable_states[HIST_MAX_VARIABLES];
};

/* Makes a program that lacks its tables. Returns -EINVAL, and fills `failure`, if the trigger does not fit.
 */
int hist_compile(struct hist_compilation *compilation);
/* The cells of a compiled trigger that may be text or a stack, and those that are sure to be. */
uint64_t hist_wide_cells(const struct hist_compilation *compilation);
uint64_t hist_long_cells(const struct hist_compilation *compilation);

/* Returns the mapping of the table of the trigger in a slot, or NULL. */
typedef void *hist_mapper(void *context, unsigned slot);

/*
 * Compiles the trigger in `slot` for the event, with its tables. Returns -ENOMEM if one of those is not
 * mapped, and otherwise fails as hist_compile() does.
 */
int hist_build(struct hist_compilation *compilation, const struct settings *settings, unsigned slot,
               hist_mapper *map, void *context);
