#include "read/threads.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

static struct thread_state *thread_in(const struct calls *calls, const struct id_map *places, uint32_t id)
{
    const struct id_map_cell *place = id_map_find(places, id);
    return place ? calls->threads.items[place->value] : NULL;
}

struct thread_state *threads_find(const struct calls *calls, const struct sync_payload *sync)
{
    struct thread_state *thread = sync->flags & SYNC_BY_TID
                                      ? thread_in(calls, &calls->places_by_tid, thread_id_from_tid(sync->tid))
                                      : NULL;
    return thread ? thread : thread_in(calls, &calls->places, sync->thread);
}

uint32_t threads_take_index(struct calls *calls)
{
    if (calls->free_indexes.count)
        return calls->free_indexes.items[--calls->free_indexes.count];
    ARRAY_PUSH(calls->threads, NULL);
    ARRAY_PUSH(calls->coroutines, NULL);
    return (uint32_t)calls->threads.count - 1;
}

void threads_end_stack(struct calls *calls, struct thread_state *thread)
{
    calls->sink->take(calls->sink, &(struct event){.kind = EVENT_THREAD_END, .task = &thread->task});
    ARRAY_PUSH(calls->free_indexes, thread->stack.index);
    free(thread->stack.open.items);
    free(thread->stack.arguments.items);
    free(thread->stack.slow_callees.items);
}

static struct thread_state *create_thread(struct calls *calls, uint32_t id)
{
    struct thread_state *thread = allocate_zeroed(1, sizeof *thread);
    thread->place = thread->stack.index = threads_take_index(calls);
    thread->task = (struct task){.id = id, .index = thread->place};
    id_map_add(&calls->places, id, thread->place);
    return calls->threads.items[thread->place] = thread;
}

void thread_adopt_identity(struct thread_state *thread, const struct sync_payload *sync)
{
    thread->task.pid = sync->pid;
    thread->task.image = sync->image;
    if (!thread->task.name[0] || memcmp(thread->raw_name, sync->name, sizeof sync->name) != 0) {
        memcpy(thread->raw_name, sync->name, sizeof sync->name);
        AUTO_FREE char *name = text_escape(sync->name[0] ? sync->name : "<...>");
        snprintf(thread->task.name, sizeof thread->task.name, "%s", name);
    }
}

struct thread_state *threads_add(struct calls *calls, const struct sync_payload *sync)
{
    uint32_t by_tid = thread_id_from_tid(sync->tid);
    struct thread_state *thread = thread_in(calls, &calls->places_by_tid, by_tid);
    if (thread && thread->is_provisional) {
        id_map_remove(&calls->places, thread->task.id);
        id_map_add(&calls->places, thread->task.id = sync->thread, thread->place);
    } else if (thread && (sync->flags & SYNC_IS_MARKER)) {
        thread = create_thread(calls, sync->thread);
    } else {
        id_map_remove(&calls->places_by_tid, by_tid);
        thread = create_thread(calls, sync->thread);
        id_map_add(&calls->places_by_tid, by_tid, thread->place);
    }
    thread->task.tid = sync->tid;
    thread->is_provisional = sync->flags & SYNC_BY_TID;
    return thread;
}

void threads_remove(struct calls *calls, struct thread_state *thread)
{
    threads_end_stack(calls, thread);
    id_map_remove(&calls->places, thread->task.id);
    const struct id_map_cell *latest =
        id_map_find(&calls->places_by_tid, thread_id_from_tid(thread->task.tid));
    if (latest && latest->value == thread->place)
        id_map_remove(&calls->places_by_tid, latest->id);
    calls->threads.items[thread->place] = NULL;
    free(thread->stretch.segments.items);
    free(thread->stretch.pauses.items);
    free(thread);
}
