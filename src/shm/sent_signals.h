/*
 * The latest signals that traced processes have sent to themselves, as abort() does. No record of the
 * kernel's tells a parent which thread did that, so the runtime notes it just before. Any process may
 * overwrite an entry, so a reader copies it, and then checks that its number has stayed.
 */
#pragma once

#include "base/base.h"

#define SENT_SIGNAL_ROOM 32
#define SENT_SIGNAL_PATH_BYTES 464

struct sent_signal {
    uint64_t number; /* from 1; the writer stores 0 first, and the number last with release */
    uint32_t pid;
    uint32_t tid;
    uint32_t signal;                   /* 0 says that the thread has jumped out of its handler of SIGABRT */
    uint8_t is_abort;                  /* the call never returns */
    uint8_t may_be_caught;             /* the signal's action was not the default, or could not be read */
    uint16_t is_from_handler;          /* a handler made it as a tail call, so `caller` is of no use */
    uint64_t caller;                   /* the return address */
    uint64_t bias;                     /* of the caller's module */
    uint64_t inode;                    /* of its file, if that is the program */
    char path[SENT_SIGNAL_PATH_BYTES]; /* of that module; empty if it is not known, or too long */
};

struct sent_signals {
    uint64_t count;
    struct sent_signal items[SENT_SIGNAL_ROOM];
};
