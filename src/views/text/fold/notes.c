#include "views/text/fold/notes.h"

/* Why there may have been more calls than the node counts. */
static unsigned omissions_of(const struct fold_printer *printer, const struct fold_node *node)
{
    const struct steps *steps = &printer->view->trace->symbols.steps;
    return printer->omissions | (node->key.kind == EVENT_EXIT ? REASON_THRESHOLD : 0) |
           (fold_is_call(node) ? steps_coverage(steps, node->key.function).reasons : 0);
}

unsigned fold_reasons_of(const struct fold_printer *printer, const struct fold_node *node)
{
    unsigned of_times = node->key.reasons | (node->has_untimed ? REASON_UNTIMED : 0);
    return omissions_of(printer, node) | (fold_has_duration(node) ? of_times : 0);
}

char *put_marked_time(const struct fold_printer *printer, char *at, uint64_t ticks, struct mark mark)
{
    char time[TIME_TEXT_BYTES];
    return stpcpy(stpcpy(at, quality_sign(mark.quality)),
                  time_text(timeline_duration(&printer->view->trace->timeline, ticks), time));
}

char *put_mark_note(char *at, struct mark mark)
{
    return mark.quality ? stpcpy(PUT_LITERAL(at, "; "), mark_text(mark).text) : at;
}

char *put_marked_count(char *at, uint64_t count, unsigned reasons)
{
    return put_number(
        stpcpy(at, reasons & (REASON_THRESHOLD | REASONS_OF_STEPS) ? quality_sign(QUALITY_AT_LEAST) : ""),
        count, 0);
}

char *put_inside_note(const struct fold_printer *printer, char *at, uint64_t calls)
{
    unsigned omissions = printer->omissions | printer->view->trace->symbols.steps.reasons;
    return PUT_LITERAL(put_marked_count(PUT_LITERAL(at, "with "), calls, omissions), " inside");
}

char *put_repeats_note(const struct fold_printer *printer, char *at, const struct fold_node *node)
{
    at = stpcpy(put_marked_count(at, node->count, omissions_of(printer, node)),
                fold_is_call(node) ? " calls" : " times");
    if (!fold_has_duration(node) || !node->longest)
        return at;
    /* The longest of the timed calls need not be the longest of all. */
    struct mark of_untimed = {.quality = node->has_untimed ? QUALITY_AT_LEAST : QUALITY_EXACT};
    return put_marked_time(printer, PUT_LITERAL(at, ", longest "), node->longest,
                           mark_worse(mark_of(FIGURE_TOTAL, node->key.reasons), of_untimed));
}

char *put_outlier_note(const struct fold_printer *printer, char *at, const struct fold_node *call,
                       const struct fold_node *others, bool with_duration)
{
    char timestamp[64];
    *put_timestamp(printer->view, timestamp, call->start) = '\0';
    at = stpcpy(PUT_LITERAL(at, "outlier at "), timestamp + strspn(timestamp, " "));
    if (call->key.kind == EVENT_FUNCTION)
        at = put_marked_time(printer, PUT_LITERAL(at, ": followed by a gap of "), call->total,
                             (struct mark){0});
    else if (with_duration)
        at = put_marked_time(printer, PUT_LITERAL(at, ": "), call->total,
                             mark_of(FIGURE_TOTAL, call->key.reasons));
    return put_marked_time(printer, PUT_LITERAL(at, ", against a mean of "), others->total / others->count,
                           mark_of(FIGURE_DURATIONS, fold_reasons_of(printer, others)));
}
