#include "event/hist/print.h"

#include "base/text.h"
#include "event/hist/normal_form.h"

#include <inttypes.h>
#include <string.h>

#define BAR_COLUMNS 20
#define CUT_MARK "..."

struct hist_printer {
    const struct hist_rows *rows;
    const struct hist_definition *definition;
    struct hist_namer *namer;
    FILE *out;
    char *labels[HIST_MAX_TERMS];
    /* Of the hitcount and each value, over all rows. */
    uint64_t totals[1 + HIST_MAX_VALUES];
    uint64_t greatest[1 + HIST_MAX_VALUES];
};

/* A negative width pads on the right, as in printf. */
static void print_text(FILE *out, struct span text, int width)
{
    AUTO_FREE char *safe = allocate_zeroed(text.length + 1, 4);
    text_put_escaped(safe, text);
    fprintf(out, "%*s", width, safe);
}

void hist_print_trigger(struct span trigger, struct span filter, bool is_paused, FILE *out)
{
    print_text(out, trigger, 0);
    fputs(filter.length ? " if " : "", out);
    print_text(out, filter, 0);
    fputs(is_paused ? " [paused]\n" : " [active]\n", out);
}

static void print_integer(FILE *out, uint64_t number, struct hist_value like, int width)
{
    if (like.head.flags & HIST_IS_SIGNED)
        fprintf(out, "%*" PRId64, width, (int64_t)number);
    else
        fprintf(out, "%*" PRIu64, width, number);
}

/* With the fewest digits that tell it from every other number of its type. */
static void print_real(FILE *out, struct hist_value value)
{
    bool is_float = value.head.length == sizeof(float);
    union {
        uint64_t bits;
        double wide;
        float narrow;
    } real = {value.number};
    double number = is_float ? real.narrow : real.wide;
    char text[32];
    for (int digits = 6; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if ((is_float ? strtof(text, NULL) : strtod(text, NULL)) == number)
            break;
    }
    fprintf(out, "%10s", text);
}

static void print_stack(const struct hist_printer *printer, struct hist_value stack)
{
    enum hist_naming naming = NAMING_INNERMOST_FRAME;
    for (size_t i = 0; i < stack.head.length / sizeof(uint64_t); i++) {
        const char *name =
            printer->namer->name(printer->namer, stack.head.image, hist_frame(stack, i), naming);
        if (name) {
            fprintf(printer->out, "%9s%s\n", "", name);
            naming = NAMING_FRAME;
        }
    }
}

/* For a cell whose term has no modifier that applies to it. */
static void print_plainly(const struct hist_printer *printer, struct hist_cell cell, int text_width)
{
    FILE *out = printer->out;
    struct hist_value value = cell.value;
    if (value.head.kind == HIST_TEXT) {
        bool is_cut = value.head.length == HIST_TEXT_BYTES;
        print_text(out, (struct span){value.bytes, value.head.length}, -text_width);
        fputs(is_cut ? CUT_MARK : "", out);
    } else if (value.head.kind == HIST_STACK) {
        fputc('\n', out);
        print_stack(printer, value);
    } else if (value.head.kind == HIST_REAL) {
        print_real(out, value);
    } else if (cell.name.length) {
        print_text(out, cell.name, 10);
    } else if (value.head.kind == HIST_INTEGER) {
        print_integer(out, value.number, value, 10);
    } else {
        fprintf(out, "%10s", "?");
    }
}

static void print_integer_key(const struct hist_printer *printer, const struct hist_term *term,
                              struct hist_cell cell)
{
    FILE *out = printer->out;
    struct hist_value key = cell.value;
    bool has_offset = term->modifier == MODIFIER_SYM_OFFSET;
    switch (term->modifier) {
    case MODIFIER_HEX:
        fprintf(out, "%" PRIx64, key.number);
        break;
    case MODIFIER_SYM:
    case MODIFIER_SYM_OFFSET:
        fprintf(out, "[%" PRIx64 "] ", key.number);
        if (cell.name.length)
            print_text(out, cell.name, has_offset ? -55 : -45);
        else
            fprintf(out, "%-*s", has_offset ? 55 : 45,
                    printer->namer->name(printer->namer, key.head.image, key.number,
                                         has_offset ? NAMING_SYMBOL_AND_OFFSET : NAMING_SYMBOL));
        break;
    case MODIFIER_EXECNAME:
        print_text(out, cell.name, -16);
        fprintf(out, "[%10" PRIu64 "]", key.number);
        break;
    case MODIFIER_SYSCALL:
        print_text(out, cell.name.length ? cell.name : span_of("unknown_syscall"), -30);
        fputc('[', out);
        print_integer(out, key.number, key, 3);
        fputc(']', out);
        break;
    case MODIFIER_LOG2:
        fprintf(out, "~ 2^%-2" PRIu64, key.number);
        break;
    case MODIFIER_BUCKETS:
        fputs("~ ", out);
        print_integer(out, key.number, key, 0);
        fputc('-', out);
        print_integer(out, key.number + term->number - 1, key, 0);
        break;
    default:
        print_plainly(printer, cell, 0);
        break;
    }
}

static void print_keys(const struct hist_printer *printer, const struct hist_cell *keys)
{
    bool has_stack = false;
    for (size_t i = 0; i < printer->definition->key_count; i++) {
        size_t index = printer->definition->keys[i];
        const struct hist_term *term = &printer->definition->terms[index];
        fprintf(printer->out, "%s%s", i ? ", " : "{ ", printer->labels[index]);
        if (keys[i].value.head.kind == HIST_STACK) {
            fputs(span_is(term->name, HIST_STACKTRACE) ? ":\n" : ".stacktrace", printer->out);
            print_stack(printer, keys[i].value);
            has_stack = true;
            continue;
        }
        fputs(": ", printer->out);
        if (keys[i].value.head.kind == HIST_INTEGER)
            print_integer_key(printer, term, keys[i]);
        else
            print_plainly(printer, keys[i], 50);
    }
    fputs(has_stack ? "}" : " }", printer->out);
}

/* `part` of `whole`, in these `parts`, rounded down. */
static unsigned share_of(uint64_t part, uint64_t whole, unsigned parts)
{
    return whole ? (unsigned)min_u64((uint64_t)((unsigned __int128)part * parts / whole), parts) : 0;
}

/* A share is taken of the sums that are above 0. */
static uint64_t size_of_sum(struct hist_value sum)
{
    return (sum.head.flags & HIST_IS_SIGNED) && (int64_t)sum.number < 0 ? 0 : sum.number;
}

static void print_value(const struct hist_printer *printer, size_t value, struct hist_value sum)
{
    FILE *out = printer->out;
    size_t index = printer->definition->values[value];
    uint8_t modifier = printer->definition->terms[index].modifier;
    fprintf(out, "  %s%s", printer->labels[index], modifier == MODIFIER_PERCENT ? " (%):" : ": ");
    if (modifier == MODIFIER_PERCENT) {
        unsigned share = share_of(size_of_sum(sum), printer->totals[1 + value], 10000);
        fprintf(out, " %3u.%02u", share / 100, share % 100);
    } else if (modifier == MODIFIER_GRAPH) {
        fprintf(out, "%-*.*s", BAR_COLUMNS,
                (int)share_of(size_of_sum(sum), printer->greatest[1 + value], BAR_COLUMNS),
                "####################");
    } else if (modifier == MODIFIER_HEX) {
        fprintf(out, "%10" PRIx64, sum.number);
    } else {
        print_integer(out, sum.number, sum, 10);
    }
}

static void print_track(const struct hist_printer *printer, const struct hist_action *action,
                        const struct hist_cell *cells)
{
    fputs(action->handler == HANDLER_ONMAX ? "\n\tmax: " : "\n\tchanged: ", printer->out);
    print_integer(printer->out, hist_has_bytes(cells->value.head) ? 0 : cells->value.number, cells->value,
                  10);
    for (size_t i = 1; i < hist_cells_of_action(action); i++) {
        fprintf(printer->out, "  %s: ", printer->labels[action->first_parameter + i - 1]);
        print_plainly(printer, cells[i], 32);
    }
}

static void print_row(const struct hist_printer *printer, const struct hist_cell *cells)
{
    const struct hist_definition *definition = printer->definition;
    print_keys(printer, cells);
    cells += definition->key_count;
    if (!definition->hides_hitcount)
        fprintf(printer->out, " " HIST_HITCOUNT ": %10" PRIu64, cells->value.number);
    cells++;
    for (size_t i = 0; i < definition->value_count; i++)
        print_value(printer, i, cells++->value);
    for (const struct hist_action *action = definition->actions;
         action < definition->actions + definition->action_count; cells += hist_cells_of_action(action++))
        if (hist_cells_of_action(action))
            print_track(printer, action, cells);
    fputc('\n', printer->out);
}

static void print_snapshot(const struct hist_printer *printer, const struct hist_action *action,
                           const struct hist_cell *cells)
{
    if (cells->value.head.kind != HIST_INTEGER)
        return;
    AUTO_FREE char *variable = hist_term_text(printer->definition, action->tracked);
    fprintf(printer->out, "\nSnapshot taken (see tracing/snapshot).  Details:\n\ttriggering value { %s(",
            hist_handler_name(action->handler));
    print_text(printer->out, span_of(variable), 0);
    fputs(") }: ", printer->out);
    print_integer(printer->out, cells->value.number, cells->value, 10);
    fputs("\ttriggered by event with key: ", printer->out);
    print_keys(printer, cells + 1);
    fputc('\n', printer->out);
}

static void prepare(struct hist_printer *printer)
{
    const struct hist_definition *definition = printer->definition;
    for (size_t i = 0; i < definition->term_count; i++) {
        AUTO_FREE char *label = hist_term_label(definition, i);
        printer->labels[i] = text_escape(label);
    }
    for (size_t row = 0; row < printer->rows->rows.count; row++) {
        for (size_t i = 0; i <= definition->value_count; i++) {
            uint64_t sum = size_of_sum(printer->rows->rows.items[row][definition->key_count + i].value);
            printer->totals[i] += sum;
            printer->greatest[i] = max_u64(printer->greatest[i], sum);
        }
    }
}

void hist_print(const struct hist_rows *rows, struct hist_namer *namer, FILE *out)
{
    const struct hist_definition *definition = &rows->definition;
    struct hist_printer printer = {.rows = rows, .definition = definition, .namer = namer, .out = out};
    prepare(&printer);
    fputs("# event histogram\n#\n# trigger info: ", out);
    hist_print_trigger(rows->trigger, rows->filter, rows->head.flags & SAVED_HIST_IS_PAUSED, out);
    if (rows->head.lost)
        fprintf(out, "# at least: the kernel lost %" PRIu64 " records, of which some may have been hits\n",
                rows->head.lost);
    if (rows->head.flags & SAVED_HIST_IS_OF_WHOLE)
        fputs("# this table is of the whole recording, of which the file has only a part\n", out);
    fputs("#\n\n", out);
    for (size_t i = 0; i < rows->rows.count; i++)
        print_row(&printer, rows->rows.items[i]);
    const struct hist_cell *cells = rows->snapshots;
    for (size_t i = 0; i < definition->action_count; i++) {
        if (definition->actions[i].deed == DEED_SNAPSHOT) {
            print_snapshot(&printer, &definition->actions[i], cells);
            cells += 1 + definition->key_count;
        }
    }
    fprintf(out, "\nTotals:\n    Hits: %" PRIu64 "\n    Entries: %zu\n    Dropped: %" PRIu64 "\n",
            printer.totals[0], rows->rows.count, rows->head.dropped);
    for (size_t i = 0; i < definition->term_count; i++)
        free(printer.labels[i]);
}
