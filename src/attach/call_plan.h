/* What it takes for a system call to end as it would have without a stop. */
#pragma once

#include "arch/continuation.h"
#include "arch/ptrace.h"
#include "attach/target.h"

enum call_loss {
    LOSES_NOTHING,
    LOSES_TIME,   /* it may have to start again, with its whole timeout */
    LOSES_RESULT, /* it may have done a part, and the rest cannot be made up for */
};

struct call_plan {
    /* Given. */
    const struct target *target;
    pid_t tid;
    struct call call;
    uint64_t waited_ns;
    uintptr_t frame_address;

    /* Found. The first five hold for any result, so they tell before a stop what one would do. */
    enum call_loss loss;
    uint64_t timeout_ns;   /* 0 if it has none that counts from the call's start */
    bool wakes_midway;     /* at each piece of progress, while its timeout runs on */
    bool has_listed_timer; /* see timers.h */
    bool can_restart;      /* its EINTR means that it has done nothing */
    bool continues;
    bool has_left_error; /* see descriptor_clear_error() */
    struct continuation frame;
};

void plan_call(struct call_plan *plan);

/* The part of that for input and output. */
void plan_transfer(struct call_plan *plan);
/* Gives the frame what is left of the timeout, and returns that. */
uint64_t plan_timeout(struct call_plan *plan, uint64_t timeout_ns);
