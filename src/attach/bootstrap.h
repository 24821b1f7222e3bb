/* The code that is copied into a process to load the runtime, and the block of data that follows it there. */
#pragma once

#define BLOCK_ERRNO_LOCATION 0
#define BLOCK_CREATE_THREAD 8
#define BLOCK_DETACH_THREAD 16
#define BLOCK_OPEN 24
#define BLOCK_FIND 32
#define BLOCK_EXPLAIN 40
#define BLOCK_JOIN_THREAD 48
#define BLOCK_ENTRY 56
#define BLOCK_THREAD 64
#define BLOCK_TIMEOUT 72
#define BLOCK_HAS_LAUNCHED 88
#define BLOCK_FAILURE 92
#define BLOCK_THREAD_NAME 96
#define BLOCK_ENTRY_NAME 112
#define BLOCK_TEXT 144
#define BLOCK_TEXT_BYTES 4096
#define BLOCK_REQUEST (BLOCK_TEXT + BLOCK_TEXT_BYTES)
/* The borrowed thread's own stack may be a small one of a coroutine, so the block ends with another. */
#define BLOCK_STACK_BYTES 65536
#define BLOCK_BYTES (12288 + BLOCK_STACK_BYTES)
#define BLOCK_LOAD_FAILED (-1)

#ifndef __ASSEMBLER__

#include "shm/attach_request.h"

#include <time.h>

struct bootstrap_block {
    /* libc's __errno_location, pthread_create, pthread_detach, dlopen, dlsym, dlerror and pthread_join. */
    uintptr_t functions[7];
    uintptr_t entry; /* 0 unless the process has the runtime already */
    uintptr_t thread;
    struct timespec timeout; /* how long the borrowed thread waits for the helper to restore it */
    uint32_t has_launched;
    int32_t failure; /* pthread_create's error number, or BLOCK_LOAD_FAILED */
    char thread_name[16];
    char entry_name[32];
    char text[BLOCK_TEXT_BYTES]; /* the runtime's path; after a failure, dlerror's text */
    struct attach_request request;
};

_Static_assert(offsetof(struct bootstrap_block, has_launched) == BLOCK_HAS_LAUNCHED &&
                   offsetof(struct bootstrap_block, request) == BLOCK_REQUEST &&
                   sizeof(struct bootstrap_block) <= BLOCK_BYTES - BLOCK_STACK_BYTES,
               "block layout");

/* The port supplies this code (arch/arch.h). It starts with the function that the borrowed thread calls with
 * the block's address. */
extern const uint8_t bootstrap_code[];
extern const uint8_t bootstrap_end[];

#endif
