/* The end of a report: where threads were when their processes died, starting with the thread that caused the
 * crash. */
#include "base/text.h"
#include "read/crash_text.h"
#include "views/locations.h"
#include "views/text/layout.h"

#include <string.h>

static void print_frames(struct trace *trace, const struct shadow_stack *shadow, size_t frames,
                         struct output *output)
{
    AUTO_FREE char *name = text_escape(shadow->head.name);
    output_format(output, "# %s-%u was last in:\n", name, shadow->head.tid);
    if (shadow->head.depth > frames)
        output_format(output, "#  => (%zu deeper calls)\n", shadow->head.depth - frames);
    /* No hook sees the return of a call whose end is inferred. Such a call is known to be open only if a call
     * that it made is. */
    size_t open = frames;
    while (open && (shadow->frames[open - 1].inference & FRAME_END_IS_INFERRED))
        open--;
    while (frames--) {
        struct location location = {.function = shadow->frames[frames].function};
        char *at = put_location(PUT_LITERAL(output_line(output), "#  => "), &trace->symbols, &location, 0);
        output->end = stpcpy(at, frames >= open ? " (may have returned)\n" : "\n");
    }
}

static bool is_same_thread(const struct catalog_crash *crash, uint32_t pid, uint32_t tid)
{
    return crash->pid == pid && crash->tid == tid;
}

/* Prints the crash numbered `first`, and those of the same thread that follow it. `stacks` maps tids to the
 * saved stacks. Returns the number of the next thread's crash. */
static size_t print_crashed_thread(struct trace *trace, size_t first, struct id_map *stacks, bool *is_printed,
                                   struct output *output)
{
    const struct crash *crashes = trace->symbols.crashes.items;
    const struct catalog_crash *head = &crashes[first].head;
    const struct id_map_cell *place = head->tid ? id_map_find(stacks, head->tid) : NULL;
    struct shadow_stack shadow;
    size_t frames = place ? trace_stack(trace, place->value, &shadow) : 0;
    frames = frames && shadow.head.pid == head->pid ? frames : 0;
    AUTO_FREE char *thread =
        frames ? string_format("%s-%u", shadow.head.name, head->tid) : string_format("thread %u", head->tid);
    output_format(output, "#\n");
    size_t next = first;
    for (; next < trace->symbols.crashes.count && is_same_thread(&crashes[next].head, head->pid, head->tid);
         next++) {
        AUTO_FREE char *code = crash_place_text(&trace->symbols, &crashes[next]);
        AUTO_FREE char *sentence = crash_sentence(&(struct crash){crashes[next].head, code}, thread);
        AUTO_FREE char *safe = text_escape(sentence);
        output_format(output, "# %.5000s\n", safe);
    }
    if (frames) {
        print_frames(trace, &shadow, frames, output);
        is_printed[place->value] = true;
    }
    return next;
}

static void print_stacks(struct trace *trace, struct output *output)
{
    struct shadow_stack shadow;
    struct id_map stacks = {0};
    for (size_t i = trace->stack_count; trace->symbols.crashes.count && i-- > 0;)
        if (trace_stack(trace, i, &shadow) && shadow.head.tid && !id_map_find(&stacks, shadow.head.tid))
            id_map_add(&stacks, shadow.head.tid, (uint32_t)i);
    AUTO_FREE bool *is_printed = allocate_zeroed(trace->stack_count + 1, sizeof *is_printed);
    for (size_t i = 0; i < trace->symbols.crashes.count;)
        i = print_crashed_thread(trace, i, &stacks, is_printed, output);
    id_map_deinit(&stacks);
    for (size_t i = 0; i < trace->stack_count; i++) {
        size_t frames = is_printed[i] ? 0 : trace_stack(trace, i, &shadow);
        if (frames) {
            output_format(output, "#\n");
            print_frames(trace, &shadow, frames, output);
        }
    }
}

void text_ending(struct trace *trace, struct output *output)
{
    print_stacks(trace, output);
    /* The header says how each of several recordings ended. */
    if (trace->recordings.count)
        return;
    const struct file_end *end = &trace->end;
    if (end->ending == ENDING_SIGNAL) {
        const char *name = sigabbrev_np((int)end->code);
        output_format(output, "#\n# %.200s was killed by signal %u (SIG%s)\n", trace->command, end->code,
                      name ? name : "RT");
    } else if (end->ending == ENDING_EXIT && (end->code || trace->stack_count)) {
        output_format(output, "#\n# %.200s exited with status %u\n", trace->command, end->code);
    }
}
