/* A thread makes a call in each round of its keys' destructors, the last of them after the runtime's own. */
#include "program.h"

#include <pthread.h>

static pthread_key_t key;

TRACED void farewell(void *value)
{
    pthread_setspecific(key, value);
    WORK();
}

TRACED void *worker(void *value)
{
    pthread_setspecific(key, value);
    return NULL;
}

int main(void)
{
    pthread_t thread;
    pthread_key_create(&key, farewell);
    pthread_create(&thread, NULL, worker, &key);
    pthread_join(thread, NULL);
    return 0;
}
