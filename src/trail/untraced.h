/*
 * The programs that ran untraced, and why. The list is in the trail's header, because whoever adds to it may
 * be unable to map or lock anything: a vfork child, or a process at its limit. The tools turn it into notes.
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
    UNTRACED_REASON_COUNT,
};

struct untraced_program {
    uint32_t key;    /* of the name and the reason; storing it claims the entry */
    uint32_t reason; /* stored last, with release; pairs with untraced_publish() */
    uint32_t is_published;
    char name[116]; /* the end of its path */
};

struct untraced_list {
    struct untraced_program programs[UNTRACED_LIMIT];
    uint32_t has_more;
    uint32_t is_more_published;
};

struct trail;

/* Each program and reason is kept once. It takes no lock, and makes no system call. */
void untraced_add(struct untraced_list *list, const char *path, enum untraced_reason reason);

/* The cause and the cure, for the user. */
const char *untraced_explain(enum untraced_reason reason);

/* Adds a note to the catalog for each new entry. Like trail_catalog(), it may move the catalog. */
void untraced_publish(struct trail *trail);
