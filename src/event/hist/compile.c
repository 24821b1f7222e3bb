#include "event/hist/update.h"
#include "event/probe/format.h"
#include "event/synthetic/definition.h"

#include <errno.h>

enum variable_state {
    VARIABLE_UNSEEN,
    VARIABLE_IN_PROGRESS,
    VARIABLE_DONE,
};

static int refuse(struct hist_compilation *compilation, const char *at, const char *reason,
                  const char *advice)
{
    return hist_refuse(&compilation->failure, at, reason, advice);
}

static int add_step(struct hist_compilation *compilation, const struct hist_term *term, struct hist_step step,
                    struct hist_traits traits)
{
    struct hist_program *program = &compilation->program;
    if (program->step_count == HIST_MAX_STEPS)
        return refuse(compilation, term->at, "Too many fields and operators",
                      "divide the work between two triggers");
    /* The members are set one by one, so that the padding stays zero and programs can be compared. */
    struct hist_step *added = &program->steps[program->step_count];
    added->number = step.number;
    added->offset = step.offset;
    added->size = step.size;
    added->faults_offset = step.faults_offset;
    program->may_fault |= step.faults_offset != 0;
    added->operation = step.operation;
    added->operands[0] = step.operands[0];
    added->operands[1] = step.operands[1];
    added->is_signed = step.is_signed;
    added->is_dynamic = step.is_dynamic;
    compilation->traits[program->step_count] = traits;
    return program->step_count++;
}

static int add_integer_step(struct hist_compilation *compilation, const struct hist_term *term,
                            struct hist_step step)
{
    return add_step(compilation, term, step, (struct hist_traits){.kind = HIST_INTEGER});
}

static bool may_be(const struct hist_compilation *compilation, int step, enum hist_kind kind)
{
    return !compilation->traits[step].kind || compilation->traits[step].kind == kind;
}

/* A probe records 0 for what it could not fetch, and sets that field's bit in a mask. */
static void find_fault_bit(const struct event_format *format, const struct catalog_field *field,
                           struct hist_step *step)
{
    const struct catalog_field *mask = field_faults_mask(format, field);
    if (mask) {
        step->number = UINT64_C(1) << (field - mask - 1);
        step->faults_offset = mask->offset;
    }
}

static int compile_own_field(struct hist_compilation *compilation, const struct hist_term *term,
                             const struct catalog_field *field)
{
    struct hist_step step = {.offset = field->offset,
                             .size = field->size,
                             .is_signed = field->kind == FTRAIL_KIND_SIGNED,
                             .is_dynamic = field->shape == FTRAIL_SHAPE_DYNAMIC};
    struct hist_traits traits = {.format = compilation->format, .field = field};
    find_fault_bit(compilation->format, field, &step);
    bool is_single = field->shape == FTRAIL_SHAPE_SINGLE;
    if (field_is_text(field)) {
        step.operation = STEP_TEXT_FIELD;
        traits.kind = HIST_TEXT;
    } else if (is_single && field_holds_integers(field)) {
        step.operation = STEP_INTEGER_FIELD;
        traits.kind = HIST_INTEGER;
    } else if (is_single && field->kind == FTRAIL_KIND_REAL && (field->size == 4 || field->size == 8)) {
        step.operation = STEP_REAL_FIELD;
        traits.kind = HIST_REAL;
    } else if (field_is_stack(compilation->format, field) ||
               (term->modifier == MODIFIER_STACKTRACE && field_holds_integers(field) &&
                field->item_size == 8)) {
        step.operation = STEP_STACK_FIELD;
        traits.kind = HIST_STACK;
    } else {
        return refuse(compilation, term->name.start, "Invalid field type",
                      "a hist trigger takes numbers, strings and stacks, but no other arrays");
    }
    return add_step(compilation, term, step, traits);
}

static const struct {
    const char *name;
    uint8_t operation;
    uint8_t kind;
    uint8_t number;
} common_fields[] = {
    {HIST_HITCOUNT, STEP_CONSTANT, HIST_INTEGER, 1},
    {"common_type", STEP_EVENT_ID, HIST_INTEGER, 0},
    {"common_flags", STEP_CONSTANT, HIST_INTEGER, 0},
    {"common_preempt_count", STEP_CONSTANT, HIST_INTEGER, 0},
    {"common_pid", STEP_TID, HIST_INTEGER, 0},
    {"common_cpu", STEP_CPU, HIST_INTEGER, 0},
    {"cpu", STEP_CPU, HIST_INTEGER, 0},
    {"CPU", STEP_CPU, HIST_INTEGER, 0},
    {"common_comm", STEP_COMM, HIST_TEXT, 0},
    {"comm", STEP_COMM, HIST_TEXT, 0},
    {"COMM", STEP_COMM, HIST_TEXT, 0},
    {HIST_TIMESTAMP, STEP_TIME, HIST_INTEGER, 0},
    {HIST_STACKTRACE, STEP_STACK, HIST_STACK, 0},
};

/* A hit walks its stack only once. */
static int find_stack_step(const struct hist_program *program)
{
    for (int step = 0; step < program->step_count; step++)
        if (program->steps[step].operation == STEP_STACK)
            return step;
    return -ENOENT;
}

/* Returns -ENOENT, with no failure filled in, if the event has no such field. */
static int compile_field(struct hist_compilation *compilation, const struct hist_term *term)
{
    const struct event_format *format = compilation->format;
    const struct catalog_field *field = format ? event_format_field(format, term->name) : NULL;
    if (field)
        return compile_own_field(compilation, term, field);
    for (size_t i = 0; i < COUNT_OF(common_fields); i++) {
        /* An event that is not known yet may have a field of its own with one of the short names. */
        if (!span_is(term->name, common_fields[i].name) || (!format && term->name.length <= sizeof "cpu"))
            continue;
        struct hist_step step = {.operation = common_fields[i].operation, .number = common_fields[i].number};
        if (step.operation == STEP_STACK && find_stack_step(&compilation->program) >= 0)
            return find_stack_step(&compilation->program);
        compilation->program.reads_time |= step.operation == STEP_TIME;
        return add_step(
            compilation, term, step,
            (struct hist_traits){.kind = common_fields[i].kind,
                                 .unit = step.operation == STEP_TIME ? UNIT_NANOSECONDS : UNIT_NONE});
    }
    return format ? -ENOENT : add_step(compilation, term, (struct hist_step){0}, (struct hist_traits){0});
}

static int compile_reference(struct hist_compilation *compilation, const struct hist_term *term,
                             struct hist_source source)
{
    struct hist_program *program = &compilation->program;
    if (!program->key_steps)
        return refuse(compilation, term->at, "Using variable references in keys not supported",
                      "pass the value to a synthetic event, and give that a hist trigger");
    size_t index = 0;
    while (index < program->reference_count &&
           (program->references[index].source.slot != source.slot ||
            program->references[index].source.variable != source.variable))
        index++;
    if (index == HIST_MAX_REFERENCES)
        return refuse(compilation, term->at, "Too many variables defined",
                      "a trigger may read 16 of other triggers");
    program->reference_count += index == program->reference_count;
    program->references[index].source = source;
    return add_step(compilation, term, (struct hist_step){.operation = STEP_REFERENCE, .number = index},
                    compilation->others
                        ? compilation->others[source.slot][FIRST_VARIABLE_CELL + source.variable]
                        : (struct hist_traits){0});
}

static int compile_term(struct hist_compilation *compilation, size_t index);

static int compile_variable(struct hist_compilation *compilation, size_t variable)
{
    const struct hist_variable *own = &compilation->scope.definition->variables[variable];
    uint8_t *state = &compilation->variable_states[variable];
    uint8_t *cell = &compilation->program.cells[FIRST_VARIABLE_CELL + variable];
    if (*state == VARIABLE_IN_PROGRESS)
        return refuse(compilation, own->name.start, "Variable is defined by itself", "");
    if (*state == VARIABLE_DONE)
        return *cell;
    *state = VARIABLE_IN_PROGRESS;
    int step = compile_term(compilation, own->term);
    *cell = (uint8_t)step;
    *state = VARIABLE_DONE;
    return step;
}

/* A variable may do without its $ where the event has no field of that name. Otherwise this gives -ENOENT. */
static int compile_bare_variable(struct hist_compilation *compilation, const struct hist_term *term)
{
    int variable =
        term->system.length ? -ENOENT : hist_variable_named(compilation->scope.definition, term->name);
    return variable < 0 || compilation->variable_states[variable] == VARIABLE_IN_PROGRESS
               ? -ENOENT
               : compile_variable(compilation, (size_t)variable);
}

static int compile_operand(struct hist_compilation *compilation, size_t index)
{
    int step = compile_term(compilation, index);
    if (step < 0)
        return step;
    if (!may_be(compilation, step, HIST_INTEGER))
        return refuse(compilation, compilation->scope.definition->terms[index].at,
                      compilation->traits[step].kind == HIST_TEXT
                          ? "String type can not be an operand in expression"
                          : "Only an integer can be an operand in expression",
                      "");
    const struct hist_step *compiled = &compilation->program.steps[step];
    if (compiled->operation == STEP_REFERENCE)
        compilation->program.references[compiled->number].consumes = true;
    return step;
}

static int compile_operation(struct hist_compilation *compilation, const struct hist_term *term)
{
    int left = compile_operand(compilation, term->operands[0]);
    int right =
        left < 0 || term->type == TERM_NEGATION ? left : compile_operand(compilation, term->operands[1]);
    if (right < 0)
        return right;
    uint8_t left_unit = compilation->traits[left].unit;
    uint8_t right_unit = compilation->traits[right].unit;
    bool scales = term->type >= TERM_PRODUCT;
    if (!scales && left_unit && right_unit && left_unit != right_unit)
        return refuse(compilation, term->at, "Timestamp units in expression don't match",
                      "use .usecs on both timestamps, or on neither");
    return add_step(compilation, term,
                    (struct hist_step){.operation = STEP_NEGATE + (term->type - TERM_NEGATION),
                                       .operands = {(uint8_t)left, (uint8_t)right}},
                    (struct hist_traits){.kind = HIST_INTEGER, .unit = scales ? UNIT_NONE : left_unit});
}

static int convert_to_microseconds(struct hist_compilation *compilation, const struct hist_term *term,
                                   int step)
{
    int divisor = add_integer_step(compilation, term, (struct hist_step){.number = NS_PER_US});
    return divisor < 0 ? divisor
                       : add_step(compilation, term,
                                  (struct hist_step){.operation = STEP_DIVIDE,
                                                     .operands = {(uint8_t)step, (uint8_t)divisor}},
                                  (struct hist_traits){.kind = HIST_INTEGER, .unit = UNIT_MICROSECONDS});
}

/* Most modifiers change only how a value is printed. */
static int apply_modifier(struct hist_compilation *compilation, const struct hist_term *term, int step)
{
    if (step < 0 || !term->modifier)
        return step;
    bool wants_stack = term->modifier == MODIFIER_STACKTRACE;
    if (!may_be(compilation, step, wants_stack ? HIST_STACK : HIST_INTEGER))
        return refuse(compilation, term->at, "Invalid field modifier",
                      wants_stack ? ".stacktrace needs an array of addresses"
                                  : "that modifier needs an integer");
    struct hist_step modified = {.number = term->number, .operands = {(uint8_t)step}};
    switch (term->modifier) {
    case MODIFIER_USECS:
        return convert_to_microseconds(compilation, term, step);
    case MODIFIER_SYM:
    case MODIFIER_SYM_OFFSET:
        modified.operation = STEP_CODE_ADDRESS;
        break;
    case MODIFIER_LOG2:
        modified.operation = STEP_LOG2;
        break;
    case MODIFIER_BUCKETS:
        modified.operation = STEP_BUCKET;
        break;
    default:
        return step;
    }
    return add_integer_step(compilation, term, modified);
}

static int compile_term(struct hist_compilation *compilation, size_t index)
{
    const struct hist_term *term = &compilation->scope.definition->terms[index];
    struct hist_source source;
    int step;
    switch (term->type) {
    case TERM_CONSTANT:
        return add_integer_step(compilation, term, (struct hist_step){.number = term->number});
    case TERM_FIELD:
        step = term->system.length ? -ENOENT : compile_field(compilation, term);
        step = step == -ENOENT ? compile_bare_variable(compilation, term) : step;
        if (step == -ENOENT)
            return refuse(compilation, term->at, "Couldn't find field",
                          term->system.length ? "another event's field can only be an action's parameter"
                                              : "");
        break;
    case TERM_VARIABLE:
        step = compile_variable(compilation, term->operands[0]);
        break;
    case TERM_REFERENCE:
        step = hist_find_variable(&compilation->scope, term, &source, &compilation->failure);
        step = step < 0 ? step : compile_reference(compilation, term, source);
        break;
    default:
        return compile_operation(compilation, term);
    }
    return apply_modifier(compilation, term, step);
}

static bool is_own_event(const struct hist_compilation *compilation, const struct hist_term *term)
{
    const struct event_format *format = compilation->format;
    return !term->system.length ||
           (format && span_is(term->event, format->name) &&
            spans_equal(term->system, without_kernel_prefix(span_of(format->system))));
}

/* A field is the event's own if it has one of that name, and otherwise that of onmatch's event. */
static int compile_parameter(struct hist_compilation *compilation, const struct hist_action *action,
                             size_t index)
{
    const struct hist_term *term = &compilation->scope.definition->terms[index];
    if (term->type != TERM_FIELD)
        return compile_term(compilation, index);
    int step = is_own_event(compilation, term) ? compile_field(compilation, term) : -ENOENT;
    struct hist_source source;
    if (step != -ENOENT)
        return apply_modifier(compilation, term, step);
    if (hist_find_field_variable(&compilation->scope, action, term, &source) == 0)
        return apply_modifier(compilation, term, compile_reference(compilation, term, source));
    if (term->system.length || action->handler == HANDLER_ONMATCH) {
        compilation->unkept_field = term;
        compilation->unkept_action = action;
    }
    return refuse(compilation, term->at, "Couldn't find field", "");
}

static int check_synthetic(struct hist_compilation *compilation, const struct hist_action *action,
                           struct hist_compiled_action *compiled)
{
    static const uint8_t kinds[] = {
        [SYNTHETIC_NUMBER] = HIST_INTEGER, [SYNTHETIC_STRING] = HIST_TEXT, [SYNTHETIC_STACK] = HIST_STACK};
    struct synthetic_definition synthetic;
    if (!synthetic_find(compilation->synthetic_events, action->synthetic, &synthetic))
        return refuse(compilation, action->synthetic.start, "Couldn't find synthetic event",
                      "define it before this trigger");
    if (synthetic.field_count != action->parameter_count)
        return refuse(compilation, action->synthetic.start,
                      "Param count doesn't match synthetic event field count", "");
    for (size_t i = 0; i < action->parameter_count; i++)
        if (!may_be(compilation, compilation->program.parameters[compiled->first_parameter + i],
                    kinds[synthetic.fields[i].kind]))
            return refuse(compilation, compilation->scope.definition->terms[action->first_parameter + i].at,
                          "Param type doesn't match synthetic event field type", "");
    compiled->synthetic_key = synthetic.key;
    return 0;
}

static int compile_action(struct hist_compilation *compilation, const struct hist_action *action)
{
    struct hist_program *program = &compilation->program;
    struct hist_compiled_action *compiled = &program->actions[program->action_count++];
    compiled->handler = action->handler;
    compiled->deed = action->deed;
    compiled->first_parameter = action->first_parameter;
    compiled->parameter_count = action->parameter_count;
    if (action->handler != HANDLER_ONMATCH) {
        const struct hist_term *term = &compilation->scope.definition->terms[action->tracked];
        int step = compile_term(compilation, action->tracked);
        if (step < 0 && span_is(span_of(compilation->failure.reason), "Couldn't find variable"))
            compilation->failure.reason = "Couldn't find onmax or onchange variable";
        if (step < 0)
            return step;
        if (!may_be(compilation, step, HIST_INTEGER))
            return refuse(compilation, term->at, "For onmax(x) or onchange(x), x must be an integer", "");
        compiled->tracked = (uint8_t)step;
    }
    for (size_t i = 0; i < action->parameter_count; i++) {
        int step = compile_parameter(compilation, action, action->first_parameter + i);
        if (step < 0)
            return step;
        program->parameters[action->first_parameter + i] = (uint8_t)step;
        if (action->deed == DEED_SAVE)
            program->cells[FIRST_SAVED_CELL + i] = (uint8_t)step;
    }
    return action->deed == DEED_TRACE ? check_synthetic(compilation, action, compiled) : 0;
}

static bool is_plain(const struct hist_program *program, const struct hist_definition *definition)
{
    bool is_plain = !program->variable_count && !program->action_count;
    for (size_t i = 0; i < definition->key_count; i++) {
        uint8_t source =
            hist_unrounded(program, &program->steps[program->cells[FIRST_KEY_CELL + i]])->operation;
        is_plain &= source == STEP_INTEGER_FIELD || source == STEP_TID;
    }
    for (size_t i = 0; i < definition->value_count; i++)
        is_plain &= program->steps[program->values[i]].operation == STEP_INTEGER_FIELD;
    return is_plain;
}

int hist_compile(struct hist_compilation *compilation)
{
    const struct hist_definition *definition = compilation->scope.definition;
    struct hist_program *program = &compilation->program;
    __builtin_memset(program, 0, sizeof *compilation - offsetof(struct hist_compilation, program));
    int step = 0;
    for (size_t i = 0; i < definition->key_count && step >= 0; i++)
        program->cells[FIRST_KEY_CELL + i] = (uint8_t)(step = compile_term(compilation, definition->keys[i]));
    program->key_steps = program->step_count;
    for (size_t i = 0; i < definition->value_count && step >= 0; i++) {
        program->values[i] = (uint8_t)(step = compile_term(compilation, definition->values[i]));
        if (step >= 0 && !may_be(compilation, step, HIST_INTEGER))
            return refuse(compilation, definition->terms[definition->values[i]].at, "Invalid value type",
                          "a value is a sum, so it must be an integer");
    }
    program->variable_count = definition->variable_count;
    for (size_t i = 0; i < definition->variable_count && step >= 0; i++)
        step = compile_variable(compilation, i);
    for (size_t i = 0; i < definition->action_count && step >= 0; i++)
        step = compile_action(compilation, &definition->actions[i]);
    if (step < 0)
        return -EINVAL;
    program->is_plain = is_plain(program, definition);
    return 0;
}
