/*
 * Reads `ftrail report -O funcgraph-proc,funcgraph-tail`, and prints "TID DEPTH NAME" for each call. Fails
 * unless each thread's indentation and closing names agree with its braces. It shares no code with ftrail.
 */
#include "program.h"

#include <stdbool.h>
#include <string.h>

#define MOST_TIDS (1 << 22)
/* Indentation stops growing at this depth. */
#define MOST_INDENTS 1024

/* Or a coroutine. */
struct thread {
    long open;
    long room;
    char **names; /* of the last call that opened a brace at each depth */
};

static struct thread *threads[MOST_TIDS];
static struct thread *coroutines[MOST_TIDS];
static long running[MOST_TIDS]; /* each thread's coroutine, or 0 */
static char *line;
static long line_number;

static void require(bool condition, const char *reason)
{
    if (condition)
        return;
    fprintf(stderr, "line %ld: %s: %s\n", line_number, reason, line);
    exit(1);
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static bool is_decoration(void)
{
    const char *after_cpu = line + strspn(line, " 0123456789?");
    bool is_task_switch = *after_cpu == ')' && strstr(after_cpu, " => ");
    return *line == '#' || !line[strspn(line, " -")] || is_task_switch || ends_with(line, " ==========> |") ||
           ends_with(line, " <========== |");
}

static void check_depth(const struct thread *thread, long depth)
{
    require(depth == (thread->open < MOST_INDENTS ? thread->open : MOST_INDENTS), "at the wrong depth");
}

static void take_exit(struct thread *thread, long depth, const char *text)
{
    thread->open--;
    check_depth(thread, depth);
    const char *name = thread->names && thread->open < thread->room ? thread->names[thread->open] : NULL;
    require(!name || (strlen(text) == strlen("} /*  */") + strlen(name) &&
                      memcmp(text + strlen("} /* "), name, strlen(name)) == 0),
            "closes another call");
}

static void take_call(struct thread *thread, long tid, long depth, const char *text)
{
    check_depth(thread, depth);
    size_t length = strlen(text) - (ends_with(text, "() {") ? 4 : ends_with(text, "();") ? 3 : 0);
    printf("%ld %ld %.*s\n", tid, thread->open, (int)length, text);
    if (!ends_with(text, "{"))
        return;
    while (!thread->names || thread->room <= thread->open) {
        CHECK((thread->names = reallocarray(thread->names, thread->room + 1, sizeof *thread->names)));
        thread->names[thread->room++] = NULL;
    }
    free(thread->names[thread->open]);
    thread->names[thread->open++] = strndup(text, length);
}

static void take_line(void)
{
    require(strncmp(line, "CPU:", 4) != 0, "records were lost");
    const char *duration = strchr(line, '|');
    const char *text = duration ? strchr(duration + 1, '|') : NULL;
    const char *dash = duration ? memrchr(line, '-', duration - line) : NULL;
    long tid = dash ? strtol(dash + 1, NULL, 10) : 0;
    require(text && strncmp(text, "|  ", 3) == 0 && tid < MOST_TIDS, "not a graph line");
    bool is_timed = memmem(duration, text - duration, "us", 2);
    size_t blanks = strspn(text + 3, " ");
    require(blanks % 2 == 0, "at the wrong depth");
    long depth = (long)blanks / 2;
    text += 3 + blanks;
    bool is_exit = *text == '}';

    bool is_switch = strncmp(text, "/* switch to ", strlen("/* switch to ")) == 0;
    if (is_switch)
        running[tid] = strtol(text + strlen("/* switch to coroutine"), NULL, 10) % MOST_TIDS;

    /* A fork's child starts inside its parent's calls, and exec starts afresh. */
    struct thread **place = running[tid] ? &coroutines[running[tid]] : &threads[tid];
    bool is_new = !*place;
    CHECK(!is_new || (*place = calloc(1, sizeof **place)));
    struct thread *thread = *place;
    if (is_new || (depth == 0 && strcmp(text, "main() {") == 0))
        thread->open = depth + is_exit;

    if (is_switch) {
        check_depth(thread, depth);
        return;
    }
    /* After a switch of stacks that was missed, calls end that have left the graph. */
    if (is_exit && depth == thread->open && !is_timed)
        return;
    is_exit ? take_exit(thread, depth, text) : take_call(thread, tid, depth, text);
}

int main(void)
{
    size_t room = 0;
    while (getline(&line, &room, stdin) > 0) {
        *strchrnul(line, '\n') = 0;
        line_number++;
        if (!is_decoration())
            take_line();
    }
    return 0;
}
