/*
 * Several groups of threads contend at once, each for objects of its own. A thread's name is its group's
 * letter, and then "give" or "take". With an argument, one thread instead makes that many
 * rounds of calls that never wait.
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    GROUPS = 3,
    TAKERS = 3,
    ROUNDS = 200
};

static struct group {
    char letter;
    pthread_mutex_t mutex;
    pthread_cond_t condition;
    int jobs;
    sem_t semaphore;
    int ends[2];
} groups[GROUPS];

static void take_name(const struct group *group, const char *role)
{
    char name[16];
    snprintf(name, sizeof name, "%c%s", group->letter, role);
    prctl(PR_SET_NAME, name);
}

static void *give(void *context)
{
    struct group *group = context;
    take_name(group, "give");
    for (int i = 0; i < TAKERS * ROUNDS; i++) {
        usleep(50);
        if (group->letter == 'a') {
            pthread_mutex_lock(&group->mutex);
            group->jobs++;
            pthread_cond_signal(&group->condition);
            pthread_mutex_unlock(&group->mutex);
        } else if (group->letter == 'b' ? sem_post(&group->semaphore) : write(group->ends[1], "x", 1) != 1) {
            abort();
        }
    }
    return NULL;
}

static void *take(void *context)
{
    struct group *group = context;
    take_name(group, "take");
    char byte;
    for (int i = 0; i < ROUNDS; i++) {
        if (group->letter == 'a') {
            for (pthread_mutex_lock(&group->mutex); !group->jobs;)
                pthread_cond_wait(&group->condition, &group->mutex);
            group->jobs--;
            pthread_mutex_unlock(&group->mutex);
        } else if (group->letter == 'b' ? sem_wait(&group->semaphore) : read(group->ends[0], &byte, 1) != 1) {
            abort();
        }
    }
    return NULL;
}

static void never_wait(struct group *group, long rounds)
{
    char byte;
    for (long i = 0; i < rounds; i++) {
        pthread_mutex_lock(&group->mutex);
        pthread_cond_signal(&group->condition);
        pthread_mutex_unlock(&group->mutex);
        sem_post(&group->semaphore);
        sem_wait(&group->semaphore);
        if (write(group->ends[1], "x", 1) != 1 || read(group->ends[0], &byte, 1) != 1)
            abort();
    }
}

int main(int argc, char **argv)
{
    pthread_t threads[GROUPS][TAKERS + 1];
    for (int i = 0; i < GROUPS; i++) {
        groups[i] = (struct group){'a' + i, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .jobs = 0};
        if (sem_init(&groups[i].semaphore, 0, 0) < 0 || pipe(groups[i].ends) < 0)
            abort();
    }
    if (argc > 1) {
        never_wait(groups, atol(argv[1]));
        return 0;
    }
    for (int i = 0; i < GROUPS; i++)
        for (int j = 0; j <= TAKERS; j++)
            pthread_create(&threads[i][j], NULL, j < TAKERS ? take : give, &groups[i]);
    for (int i = 0; i < GROUPS; i++)
        for (int j = 0; j <= TAKERS; j++)
            pthread_join(threads[i][j], NULL);
    return 0;
}
