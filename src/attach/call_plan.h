/*
 * Works out how to finish a system call that a stop interrupts, so that it ends as it would have without the
 * stop.
 */
#pragma once

#include "arch/continuation.h"
#include "arch/ptrace.h"
#include "attach/target.h"

/* What a stop would change about a call, despite the plan. */
enum call_loss {
    LOSES_NOTHING,
    LOSES_TIME,   /* the call may have to start again, with its whole timeout */
    LOSES_RESULT, /* the call may have done part of its work, and the rest cannot be done for it */
};

struct call_plan {
    /* The caller sets these. */
    const struct target *target;
    pid_t tid;
    struct call call;
    uint64_t waited_ns;
    uintptr_t frame_address;

    /*
     * plan_call() sets these. The first seven do not depend on the call's result, so they also tell, before a
     * stop, what the stop would do.
     */
    enum call_loss loss;
    uint64_t timeout_ns;   /* 0 unless a timeout runs from the start of the call */
    bool wakes_midway;     /* the thread wakes at each piece of progress, while the timeout runs on */
    bool ends_at_wakeup;   /* whatever wakes the thread also ends the call */
    bool is_transfer;      /* plan_transfer() knows the call */
    bool has_listed_timer; /* /proc/timer_list shows the timeout (timers.h) */
    bool can_restart;      /* a result of EINTR means that the call has done nothing */
    /* The call needs `frame` to be run as a continuation. */
    bool continues;
    bool has_left_error; /* see descriptor_clear_error() */
    struct continuation frame;
};

void plan_call(struct call_plan *plan);
/* Whether a signal that runs no handler could end the call early. Its plan must be for the result EINTR. */
bool plan_is_exposed(const struct call_plan *plan);

/* The part of plan_call() that handles input and output. */
void plan_transfer(struct call_plan *plan);
/* Puts the part of `timeout_ns` that has not yet passed in the frame, and returns that part. */
uint64_t plan_timeout(struct call_plan *plan, uint64_t timeout_ns);
