#include "read/parents.h"

uint32_t parents_take(struct parents *parents, const struct event *event)
{
    if (event->kind > EVENT_CALL && event->kind != EVENT_THREAD_END)
        return event->parent;
    __auto_type open = ARRAY_AT(parents->stacks, event->task->index);
    for (; open->count && open->items[open->count - 1].depth >= event->depth; open->count--) {
        struct unnamed_call call = open->items[open->count - 1];
        /* An exit whose call began after the unnamed call was met is another call's, and does not name it. */
        if (event->kind == EVENT_EXIT && call.depth == event->depth &&
            event->time - event->duration <= call.met_at) {
            parents->functions.items[call.number] = event->function;
            parents->has_learned = true;
        }
    }
    if (event->parent || !event->depth)
        return event->parent;
    if (!open->count || open->items[open->count - 1].depth != event->depth - 1)
        ARRAY_PUSH(*open, (struct unnamed_call){event->depth - 1, parents->met++, event->time});
    return *ARRAY_AT(parents->functions, open->items[open->count - 1].number);
}

void parents_rewind(struct parents *parents)
{
    parents->met = 0;
    for (size_t i = 0; i < parents->stacks.capacity; i++)
        parents->stacks.items[i].count = 0;
}

void parents_deinit(struct parents *parents)
{
    for (size_t i = 0; i < parents->stacks.capacity; i++)
        free(parents->stacks.items[i].items);
    free(parents->stacks.items);
    free(parents->functions.items);
}
