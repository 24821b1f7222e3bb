/*
 * The wrappers of poll(), select() and epoll. A poll counts as a waiter on each channel that it watches for
 * input. Afterwards it names one of them, but only if its result shows that this one ended the wait.
 */
#include "base/pages.h"
#include "runtime/fetch/kernel_copy.h"
#include "runtime/hooks/stacks.h"
#include "runtime/waits/descriptors.h"
#include "runtime/waits/wrapping.h"

#include <poll.h>
#include <sys/epoll.h>

#define WATCHED_LIMIT 16

struct poll_wait {
    struct timed_wait wait;
    size_t count;
    struct {
        uint64_t key; /* the place in poll's array, select's descriptor, or epoll's data */
        union known_descriptor descriptor;
        struct waiter waiter;
    } watched[WATCHED_LIMIT];
};

static void begin(struct poll_wait *poll, enum wait_call name)
{
    poll->count = 0;
    wait_begin(&poll->wait, name, WAIT_POLL);
}

static void watch(struct poll_wait *poll, int fd, uint64_t key)
{
    union known_descriptor descriptor = descriptor_of(fd);
    if (!descriptor.input || poll->count == WATCHED_LIMIT)
        return;
    poll->watched[poll->count].key = key;
    poll->watched[poll->count].descriptor = descriptor;
    waiter_enter(&poll->watched[poll->count++].waiter, descriptor_input(descriptor), false);
}

/* `ready` is the index of the watched descriptor that ended the wait, if it is below the count. */
static int end(struct poll_wait *poll, int result, size_t ready, bool has_hung_up)
{
    if (ready < poll->count)
        wait_name(&poll->wait, descriptor_input(poll->watched[ready].descriptor));
    if (has_hung_up && poll->wait.record.action == WAKE_WRITE)
        poll->wait.record.action = WAKE_CLOSE;
    for (size_t i = 0; i < poll->count; i++)
        waiter_leave(&poll->watched[i].waiter, i == ready ? &poll->wait.record : NULL);
    wait_end(&poll->wait, wait_outcome_of(result));
    return result;
}

/*
 * The kernel answers a bad address with EFAULT, so the program's array may be read only if it is sure to be
 * there. An event loop passes the same one each time, and that is checked once.
 */
static bool is_readable(uintptr_t start, size_t size)
{
    struct thread *thread = start && size ? thread_current() : NULL;
    if (!thread || start + size < start)
        return false;
    uintptr_t here = arch_stack_pointer();
    if (stack_is_own(thread, here) && start >= here && start + size <= thread->stack.top)
        return true;
    if (thread->polled_array == start && size <= thread->polled_bytes)
        return true;
    for (uintptr_t page = page_start(start); page < start + size; page += page_bytes()) {
        char byte;
        if (!kernel_copy(thread, &(struct iovec){&byte, 1}, &(struct iovec){(void *)max_u64(page, start), 1},
                         1))
            return false;
    }
    thread->polled_bytes = 0;
    SIGNAL_FENCE();
    thread->polled_array = start;
    SIGNAL_FENCE();
    thread->polled_bytes = size;
    return true;
}

static long poll_array(const struct blocking_call *call, enum wait_call name)
{
    if (name == CALL_poll && !(int)call->words[2])
        return blocking_call_on(call);
    const struct pollfd *items = (const struct pollfd *)call->words[0];
    size_t count = (size_t)call->words[1];
    if (count > DESCRIPTOR_LIMIT || !is_readable((uintptr_t)items, count * sizeof *items))
        count = 0;
    struct poll_wait poll;
    begin(&poll, name);
    for (size_t i = 0; i < count; i++)
        if (items[i].events & POLLIN)
            watch(&poll, items[i].fd, i);
    int result = blocking_call_for_int(call);
    size_t ready = result == 1 ? 0 : poll.count;
    while (ready < poll.count && !(items[poll.watched[ready].key].revents & (POLLIN | POLLHUP)))
        ready++;
    return end(&poll, result, ready,
               ready < poll.count && !(items[poll.watched[ready].key].revents & POLLIN));
}

static bool set_has(const uint8_t *set, size_t fd)
{
    return set[fd / 8] >> fd % 8 & 1;
}

static long poll_sets(const struct blocking_call *call, enum wait_call name)
{
    const uint8_t *inputs = (const uint8_t *)call->words[1];
    size_t count = min_u64((unsigned)call->words[0], FD_SETSIZE);
    if (!is_readable((uintptr_t)inputs, (count + 7) / 8))
        count = 0;
    struct poll_wait poll;
    begin(&poll, name);
    if (!(int)call->words[0])
        poll.wait.record.kind = WAIT_SLEEP;
    for (size_t fd = 0; fd < count; fd++)
        if (set_has(inputs, fd))
            watch(&poll, (int)fd, fd);
    int result = blocking_call_for_int(call);
    size_t ready = result == 1 ? 0 : poll.count;
    while (ready < poll.count && !set_has(inputs, poll.watched[ready].key))
        ready++;
    return end(&poll, result, ready, false);
}

/* The kernel lists the events in the order in which they came, so the first has ended the wait. */
static long poll_epoll(const struct blocking_call *call, enum wait_call name, bool may_block)
{
    if (!may_block)
        return blocking_call_on(call);
    struct poll_wait poll;
    begin(&poll, name);
    for (uint32_t i = 0; i < LOAD(waits_state.epoll_entries_used); i++) {
        uint64_t pair = LOAD(waits_state.epoll_entries[i].pair);
        if (pair == epoll_pair((int)call->words[0], (int)pair))
            watch(&poll, (int)pair, LOAD(waits_state.epoll_entries[i].data));
    }
    int result = blocking_call_for_int(call);
    const struct epoll_event *first = (const struct epoll_event *)call->words[1];
    size_t ready = result > 0 && (first->events & (EPOLLIN | EPOLLHUP)) ? 0 : poll.count;
    while (ready < poll.count && poll.watched[ready].key != first->data.u64)
        ready++;
    return end(&poll, result, ready, ready < poll.count && !(first->events & EPOLLIN));
}

static long change_epoll(const struct blocking_call *call)
{
    int set = (int)call->words[0];
    int member = (int)call->words[2];
    const struct epoll_event *event = (const struct epoll_event *)call->words[3];
    int result = blocking_call_for_int(call);
    if (result < 0)
        return result;
    if ((int)call->words[1] != EPOLL_CTL_DEL && (event->events & EPOLLIN) && descriptor_of(member).input)
        epoll_entries_add(set, member, event->data.u64);
    else
        epoll_entries_remove(set, member);
    return result;
}

// clang-format off
#define POLLS(X) \
    X(poll, poll_array(call, CALL_poll)) X(__poll_chk, poll_array(call, CALL_poll)) \
    X(ppoll, poll_array(call, CALL_ppoll)) X(__ppoll_chk, poll_array(call, CALL_ppoll)) \
    X(select, poll_sets(call, CALL_select)) X(pselect, poll_sets(call, CALL_pselect)) \
    X(epoll_wait, poll_epoll(call, CALL_epoll_wait, (int)fourth != 0)) \
    X(epoll_pwait, poll_epoll(call, CALL_epoll_pwait, (int)fourth != 0)) \
    X(epoll_pwait2, poll_epoll(call, CALL_epoll_pwait, true)) \
    X(epoll_ctl, change_epoll(call))
// clang-format on

#define INTERPOSED_TABLE interposed_polls
#define INTERPOSED_TARGETS interpose_state.polls
DEFINE_BLOCKING(POLLS);
