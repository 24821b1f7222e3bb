/*
 * Plans the rest of a call for input or output. At a stop, a call that has transferred some bytes returns
 * their count, and a call on a socket with a timeout fails with EINTR. A short count may also be the call's
 * true result, as at the end of a stream. So the rest is planned in such a way that it then ends at once, and
 * transfers nothing more.
 */
#include "attach/call_plan.h"
#include "attach/descriptor.h"
#include "clock/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* The kernel transfers at most this many bytes in one call. */
#define TRANSFER_MAX_BYTES UINT64_C(0x7ffff000)

/* The arguments of any call that moves bytes between a descriptor and memory. */
struct io_arguments {
    struct descriptor file;
    uint64_t buffer;
    uint64_t length; /* of all the vectors, if it has them */
    uint64_t vectors;
    uint64_t vector_count;
    uint32_t flags;
    bool has_address;
    bool has_control;
};

static void may_lose_time(struct call_plan *plan)
{
    plan->loss = plan->loss ? plan->loss : LOSES_TIME;
}

/* For a call that can only start again. Its timeout tells when it must have ended. */
static void restarts_with(struct call_plan *plan, uint64_t timeout_ns)
{
    plan->loss = LOSES_TIME;
    plan->timeout_ns = plan->call.result == -EINTR ? timeout_ns : 0;
}

static struct descriptor descriptor_in(struct call_plan *plan, int argument)
{
    struct descriptor file = descriptor_read(plan->target, plan->tid, (int)plan->call.arguments[argument]);
    /* A socket whose options could not be read may have a timeout. */
    if (file.is_unknown && file.blocks)
        may_lose_time(plan);
    return file;
}

static void wait_for(struct call_plan *plan, int argument, short events, uint64_t timeout_ns)
{
    plan->continues = true;
    plan->frame.poll = (struct pollfd){.fd = (int)plan->call.arguments[argument], .events = events};
    plan->frame.timeout_result = -EAGAIN;
    plan_timeout(plan, timeout_ns);
}

/*
 * Plans a call that has done nothing yet: poll for the rest of the timeout, and then repeat the call
 * unchanged. If another thread or process takes the data in between, the call blocks with its whole timeout.
 */
static void wait_and_repeat(struct call_plan *plan, int argument, short events, uint64_t timeout_ns)
{
    if (!timeout_ns || plan->call.result != -EINTR)
        return;
    wait_for(plan, argument, events, timeout_ns);
    may_lose_time(plan);
}

/*
 * Like wait_and_repeat(), for a call that takes MSG_DONTWAIT. If the data is gone, it goes back to polling.
 */
static void wait_and_try(struct call_plan *plan, uint64_t timeout_ns)
{
    if (!timeout_ns || plan->call.result != -EINTR)
        return;
    wait_for(plan, 0, POLLIN, timeout_ns);
    plan->frame.retries = true;
    plan->frame.flags_argument = plan->call.number == SYS_recvmsg ? 2 : 3;
    plan->frame.arguments[plan->frame.flags_argument] |= MSG_DONTWAIT;
}

/*
 * Returns the total length of the vectors. If `plans` is set, it also makes the frame start `done` bytes into
 * them.
 */
static uint64_t walk_vectors(struct call_plan *plan, const struct io_arguments *transfer, bool plans)
{
    struct iovec vectors[IOV_MAX];
    struct continuation *frame = &plan->frame;
    if (transfer->vector_count > IOV_MAX ||
        target_read(plan->target, transfer->vectors, transfer->vector_count * sizeof *vectors, vectors) < 0)
        return 0;
    uint64_t total = 0;
    for (size_t i = 0; i < transfer->vector_count; total += vectors[i++].iov_len) {
        if (!plans || frame->done < total || frame->done - total >= vectors[i].iov_len)
            continue;
        frame->arguments[1] = (uintptr_t)vectors[i].iov_base + (frame->done - total);
        frame->arguments[2] = vectors[i].iov_len - (frame->done - total);
        frame->next_vector = transfer->vectors + (i + 1) * sizeof *vectors;
        frame->vectors_left = transfer->vector_count - (i + 1);
    }
    return total;
}

/*
 * Makes the frame transfer the rest with the system call `number`, which takes the arguments of read() or of
 * recvfrom().
 */
static void transfer_rest(struct call_plan *plan, const struct io_arguments *transfer, long number,
                          uint64_t wanted)
{
    struct continuation *frame = &plan->frame;
    plan->continues = true;
    frame->number = number;
    frame->wanted = wanted;
    frame->buffer_argument = 1;
    frame->length_argument = 2;
    frame->unit = 1;
    frame->arguments[1] = transfer->buffer + frame->done;
    frame->arguments[2] = transfer->length - frame->done;
    frame->retries = number == SYS_sendto || number == SYS_recvfrom;
    frame->flags_argument = 3;
    frame->arguments[3] = transfer->flags | MSG_DONTWAIT;
    frame->arguments[4] = frame->arguments[5] = 0;
    if (transfer->vectors)
        walk_vectors(plan, transfer, true);
}

static void plan_send(struct call_plan *plan, struct io_arguments *transfer)
{
    const struct descriptor *file = &transfer->file;
    uint64_t done = plan->frame.done;
    /* Any other flag applies to the call as a whole, and would wrongly be applied to each piece. */
    bool can_split = !(transfer->flags & ~(uint32_t)(MSG_NOSIGNAL | MSG_MORE));
    if (file->is_stream && !can_split)
        plan->loss = LOSES_RESULT;
    plan->wakes_midway = file->is_stream && !file->is_unix;
    /* poll() cannot wait for room at a receiver that the socket is not connected to. */
    if (file->is_unix && transfer->has_address && file->send_timeout_ns) {
        restarts_with(plan, file->send_timeout_ns);
    } else if (file->kind == DESCRIPTOR_PIPE || file->kind == DESCRIPTOR_TERMINAL) {
        if (!done)
            return;
        wait_for(plan, 0, POLLOUT, 0);
        transfer_rest(plan, transfer, SYS_write, transfer->length);
    } else if (can_split && (done ? file->is_stream || file->is_unknown
                                  : file->is_stream && file->send_timeout_ns && !transfer->has_control)) {
        transfer->flags |= done ? MSG_NOSIGNAL : 0;
        wait_for(plan, 0, POLLOUT, file->send_timeout_ns);
        transfer_rest(plan, transfer, SYS_sendto, transfer->length);
        /* TCP has one timeout for the whole call, and a Unix socket one for each piece. */
        plan->frame.renewal = timespec_of(file->is_unix ? file->send_timeout_ns : 0);
    } else {
        wait_and_repeat(plan, 0, POLLOUT, file->send_timeout_ns);
    }
}

static void plan_terminal_read(struct call_plan *plan, const struct io_arguments *transfer)
{
    const struct descriptor *file = &transfer->file;
    uint64_t wanted = min_u64(file->low_water, transfer->length);
    /* With VMIN, the timeout runs only once a byte has come. */
    plan->timeout_ns = wanted > 1 ? file->receive_timeout_ns : 0;
    /* This wait cannot be replaced by ppoll(), because SA_RESTART applies to read() and not to ppoll(). */
    if (!wanted && file->receive_timeout_ns)
        restarts_with(plan, file->receive_timeout_ns);
    if (wanted > 1 && transfer->vectors)
        plan->loss = LOSES_RESULT;
    if (plan->loss || !plan->frame.done || plan->frame.done >= wanted)
        return;
    /* Without VTIME, poll() would wait for VMIN more bytes. */
    if (file->receive_timeout_ns)
        wait_for(plan, 0, POLLIN, file->receive_timeout_ns);
    transfer_rest(plan, transfer, SYS_read, wanted);
    plan->frame.arguments[2] = wanted - plan->frame.done;
    plan->frame.renewal = timespec_of(file->receive_timeout_ns);
    plan->frame.top_up_to = transfer->length;
}

static void plan_receive(struct call_plan *plan, const struct io_arguments *transfer)
{
    const struct descriptor *file = &transfer->file;
    struct continuation *frame = &plan->frame;
    bool waits_for_all = (transfer->flags & MSG_WAITALL) && (file->is_stream || file->is_unknown);
    uint64_t wanted = waits_for_all ? transfer->length : min_u64(file->low_water, transfer->length);
    plan->wakes_midway = wanted > 1;
    if (wanted > 1 && (transfer->flags & MSG_PEEK) && !file->is_unknown) {
        /* A peek consumes nothing, so it can start again. On a Unix socket it never waits for the rest. */
        if (file->receive_timeout_ns)
            restarts_with(plan, file->receive_timeout_ns);
        plan->continues = !file->is_unix && frame->done && frame->done < wanted && !transfer->has_control;
        frame->done = 0;
    } else if (wanted > 1 && (file->is_unknown || (file->is_unix && transfer->has_control))) {
        /*
         * The kernel has overwritten msg_controllen, and the rest of the data may bring descriptors that need
         * it.
         */
        plan->loss = LOSES_RESULT;
    } else if (frame->done ? frame->done < wanted
                           : file->receive_timeout_ns && !transfer->has_address && !transfer->has_control &&
                                 (wanted > 1 || !transfer->vectors)) {
        wait_for(plan, 0, POLLIN, file->receive_timeout_ns);
        transfer_rest(plan, transfer, SYS_recvfrom, wanted);
        frame->tries_at_timeout = true;
    } else if (wanted <= 1 && (plan->call.number == SYS_recvfrom || plan->call.number == SYS_recvmsg)) {
        wait_and_try(plan, file->receive_timeout_ns);
    } else {
        wait_and_repeat(plan, 0, POLLIN, file->receive_timeout_ns);
    }
}

static bool read_arguments(struct call_plan *plan, struct io_arguments *transfer)
{
    const uint64_t *arguments = plan->call.arguments;
    struct msghdr message;
    switch (plan->call.number) {
    case SYS_sendto:
    case SYS_recvfrom:
        transfer->flags = (uint32_t)arguments[3];
        transfer->has_address = arguments[4];
        __attribute__((fallthrough));
    case SYS_read:
    case SYS_write:
        transfer->buffer = arguments[1];
        transfer->length = arguments[2];
        return true;
    case SYS_sendmsg:
    case SYS_recvmsg:
        if (target_read(plan->target, arguments[1], sizeof message, &message) < 0)
            return false;
        *transfer = (struct io_arguments){.vectors = (uintptr_t)message.msg_iov,
                                          .vector_count = message.msg_iovlen,
                                          .flags = (uint32_t)arguments[2],
                                          .has_address = message.msg_name,
                                          .has_control = message.msg_control};
        break;
    case SYS_preadv2:
    case SYS_pwritev2:
        /* These two are the same as readv() and writev() only if they have no offset and no flags. */
        if (arguments[3] != UINT64_MAX || (uint32_t)arguments[5])
            return false;
        __attribute__((fallthrough));
    default:
        transfer->vectors = arguments[1];
        transfer->vector_count = arguments[2];
    }
    transfer->length = walk_vectors(plan, transfer, false);
    return true;
}

static void plan_bytes(struct call_plan *plan, bool sends)
{
    struct io_arguments transfer = {0};
    if (!read_arguments(plan, &transfer) || (transfer.flags & (MSG_DONTWAIT | MSG_ERRQUEUE)) ||
        (!sends && (transfer.flags & MSG_OOB)))
        return;
    transfer.length = min_u64(transfer.length, TRANSFER_MAX_BYTES);
    if (plan->frame.done >= transfer.length)
        return;
    transfer.file = descriptor_in(plan, 0);
    if (transfer.file.kind == DESCRIPTOR_ENDLESS && plan->frame.done)
        transfer_rest(plan, &transfer, sends ? SYS_write : SYS_read, transfer.length);
    else if (transfer.file.blocks && sends)
        plan_send(plan, &transfer);
    else if (transfer.file.blocks && transfer.file.kind == DESCRIPTOR_TERMINAL)
        plan_terminal_read(plan, &transfer);
    else if (transfer.file.blocks && transfer.file.kind == DESCRIPTOR_SOCKET)
        plan_receive(plan, &transfer);
}

static void plan_messages(struct call_plan *plan, bool sends)
{
    struct descriptor file = descriptor_in(plan, 0);
    struct continuation *frame = &plan->frame;
    uint32_t flags = (uint32_t)plan->call.arguments[3];
    uint64_t count = min_u64((uint32_t)plan->call.arguments[2], sends ? IOV_MAX : UINT32_MAX);
    uint64_t timeout_ns = sends ? file.send_timeout_ns : file.receive_timeout_ns;
    if (!file.blocks || (flags & (MSG_DONTWAIT | MSG_ERRQUEUE)))
        return;
    /* On a stream, the stop may cut one of the messages. */
    if ((file.is_stream && (sends || (flags & MSG_WAITALL) || file.low_water > 1)) ||
        (file.is_unknown && count > 1 && !(flags & MSG_WAITFORONE))) {
        plan->loss = LOSES_RESULT;
    } else if (!frame->done) {
        wait_and_repeat(plan, 0, sends ? POLLOUT : POLLIN, timeout_ns);
    } else if (frame->done < count && (sends || !(flags & MSG_WAITFORONE))) {
        /*
         * recvmmsg() writes what is left of its own timeout to its last argument, and ends when that is zero.
         */
        struct timespec left = {.tv_sec = 1};
        if (!sends && plan->call.arguments[4])
            target_read(plan->target, plan->call.arguments[4], sizeof left, &left);
        if (!left.tv_sec && !left.tv_nsec)
            return;
        wait_for(plan, 0, sends ? POLLOUT : POLLIN, timeout_ns);
        plan->has_left_error = !sends;
        frame->arguments[1] += frame->done * sizeof(struct mmsghdr);
        frame->arguments[2] = count - frame->done;
    }
}

/*
 * Plans sendfile(), splice() and copy_file_range(). The parameters are the indexes of their arguments. The
 * kernel has already advanced the offsets.
 */
static void plan_copy(struct call_plan *plan, int from, int offset, int to, int length)
{
    struct descriptor source = descriptor_in(plan, from);
    struct descriptor sink = descriptor_in(plan, to);
    struct continuation *frame = &plan->frame;
    uint64_t wanted = min_u64(plan->call.arguments[length], TRANSFER_MAX_BYTES);
    if (plan->call.arguments[offset])
        target_read(plan->target, plan->call.arguments[offset], sizeof source.position, &source.position);
    bool has_more = source.kind == DESCRIPTOR_FILE ? source.position < source.size
                                                   : source.has_bytes || source.kind == DESCRIPTOR_ENDLESS;
    plan->wakes_midway = sink.is_stream && !sink.is_unix;
    /* When they write to a pipe, these calls transfer what fits, and do not wait for more room. */
    if (frame->done && frame->done < wanted && has_more && sink.blocks && sink.kind != DESCRIPTOR_PIPE) {
        wait_for(plan, to, POLLOUT, sink.send_timeout_ns);
        frame->arguments[length] = wanted - frame->done;
        /* Once splice() has transferred something, it does not wait for its source pipe to fill again. */
        if (plan->call.number == SYS_splice)
            frame->arguments[5] |= SPLICE_F_NONBLOCK;
    } else if (source.kind == DESCRIPTOR_SOCKET) {
        wait_and_repeat(plan, from, POLLIN, source.receive_timeout_ns);
    } else {
        wait_and_repeat(plan, to, POLLOUT, sink.send_timeout_ns);
    }
}

static void plan_connect(struct call_plan *plan)
{
    struct descriptor file = descriptor_in(plan, 0);
    /* poll() cannot wait for room in a listener's queue. */
    if (file.is_unix && file.send_timeout_ns)
        restarts_with(plan, file.send_timeout_ns);
    else if (file.send_timeout_ns && plan->call.result == -EINTR)
        wait_for(plan, 0, POLLOUT, file.send_timeout_ns);
    plan->frame.timeout_result = -EINPROGRESS;
}

static void plan_random(struct call_plan *plan)
{
    uint64_t wanted = min_u64(plan->call.arguments[1], TRANSFER_MAX_BYTES);
    plan->continues = plan->frame.done && plan->frame.done < wanted;
    plan->frame.arguments[0] += plan->frame.done;
    plan->frame.arguments[1] = wanted - plan->frame.done;
}

void plan_transfer(struct call_plan *plan)
{
    long number = plan->call.number;
    if (plan->call.result == 0)
        return;
    switch (number) {
    case SYS_read:
    case SYS_readv:
    case SYS_preadv2:
    case SYS_recvfrom:
    case SYS_recvmsg:
        plan_bytes(plan, false);
        break;
    case SYS_write:
    case SYS_writev:
    case SYS_pwritev2:
    case SYS_sendto:
    case SYS_sendmsg:
        plan_bytes(plan, true);
        break;
    case SYS_recvmmsg:
    case SYS_sendmmsg:
        plan_messages(plan, number == SYS_sendmmsg);
        break;
    case SYS_sendfile:
        plan_copy(plan, 1, 2, 0, 3);
        break;
    case SYS_splice:
    case SYS_copy_file_range:
        plan_copy(plan, 0, 1, 2, 4);
        break;
    case SYS_accept:
    case SYS_accept4:
        wait_and_repeat(plan, 0, POLLIN, descriptor_in(plan, 0).receive_timeout_ns);
        break;
    case SYS_connect:
        plan_connect(plan);
        break;
    case SYS_getrandom:
        plan_random(plan);
        break;
    default:
        return;
    }
    plan->is_transfer = plan->can_restart = true;
}
