/*
 * The programs that ran untraced, and why. The list is in the trail's header, because the process that adds
 * to it may be unable to map or lock anything, being a vfork child or at its limit on memory. The tools turn
 * it into notes.
 */
#pragma once

#include "base/base.h"

#define UNTRACED_LIMIT 16

enum untraced_reason {
    UNTRACED_NO_REASON,
    UNTRACED_OTHER_LIBC,
    UNTRACED_OLD_GLIBC,
    UNTRACED_32_BIT,
    UNTRACED_OTHER_CPU,
    UNTRACED_NO_RUNTIME,
    UNTRACED_NO_TRAIL,
    UNTRACED_ADDRESS_SPACE,
    UNTRACED_DATA,
    UNTRACED_STACK,
    UNTRACED_NO_PRELOAD,
    UNTRACED_NO_NAME,
    UNTRACED_OTHER_TRAIL,
    UNTRACED_OTHER_USER,
    UNTRACED_SECCOMP,
    UNTRACED_UNREADABLE,
    UNTRACED_OWN_MLOCKALL,
    UNTRACED_CHILDREN, /* of the program that is named, which may itself be traced */
    /* The rest are only likely: a program that joins after all takes its entry back. */
    UNTRACED_STATIC,
    UNTRACED_GO,
    UNTRACED_SETUID,
    UNTRACED_REASON_COUNT,
};

static inline bool untraced_is_certain(enum untraced_reason reason)
{
    return reason && reason < UNTRACED_STATIC;
}

struct untraced_program {
    uint32_t key;    /* of the file's name and the reason; storing it claims the entry */
    uint32_t reason; /* stored last, with release; pairs with untraced_publish() */
    uint32_t is_published;
    int32_t runs;
    char name[112]; /* the end of its path */
};

struct untraced_list {
    struct untraced_program programs[UNTRACED_LIMIT];
    uint32_t more_reasons; /* a bit for the reason of each program that found no room */
    uint32_t published_reasons;
    int32_t awaited; /* child programs that were to join, and have not arrived */
};

struct trail;

/* Each program and reason is kept once. It takes no lock, and makes no system call. */
void untraced_add(struct untraced_list *list, const char *path, enum untraced_reason reason);
/* Undoes that, after an exec that failed. */
void untraced_take_back(struct untraced_list *list, const char *path, enum untraced_reason reason);
/* For a program whose runtime has reached the trail. Returns whether a parent was waiting for one. */
bool untraced_arrive(struct untraced_list *list, const char *path);

/* The cause and the cure, for the user. */
const char *untraced_explain(enum untraced_reason reason);

/* Adds a note to the catalog for each new entry. Like trail_catalog(), it may move the catalog. */
void untraced_publish(struct trail *trail);
/* At the end of a recording: also counts and explains the programs that never arrived. */
void untraced_publish_rest(struct trail *trail);
