/* Functions that read only some of the memory that their caller sets up. */
#include <string.h>

#define KEPT __attribute__((noinline))

struct job {
    long id;
    long cost;
    const char *name;
    struct job *next;
};

extern long total;
long weigh(const struct job *job);
long relay(const struct job *job);
void fill(struct job *job);
long hand_on(const struct job *job, long (*const *methods)(const struct job *));

#ifndef ONLY_MAIN
long total;
long limit = 5;

KEPT long weigh(const struct job *job)
{
    return job->id * 3;
}

KEPT long follow(const struct job *job)
{
    return job->next ? job->next->id * limit : 0;
}

KEPT long relay(const struct job *job)
{
    return (long)strlen(job->name) + follow(job) + job->id;
}

KEPT void fill(struct job *job)
{
    job->cost = 9;
}

KEPT long hand_on(const struct job *job, long (*const *methods)(const struct job *))
{
    return job->id ? methods[1](job) * 2 : 0;
}
#endif

#ifndef NO_MAIN
int main(int argc, char **argv)
{
    (void)argv;
    total = 88;
    long sum = weigh(&(struct job){.id = argc, .cost = 22});
    total = 99;
    sum += relay(&(struct job){.id = argc, .name = "first", .next = &(struct job){.id = 2}});
    struct job filled = {.cost = 44};
    fill(&filled);
    long (*const methods[])(const struct job *) = {relay, weigh, relay};
    if (argc > 1)
        return hand_on(&(struct job){.id = 1, .cost = 33, .next = &(struct job){.id = 4}},
                       methods + argc - 2) != 6;
    return sum + filled.cost != 28;
}
#endif
