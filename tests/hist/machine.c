/*
 * Fires events that have the fields of those in the kernel's manual for histograms. Like live/puppet.c, it
 * does what each line of its standard input says, and then answers "done".
 */
#include "program.h"

#define TRACE_SYSTEM sim
#include <ftrail.h>

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// clang-format off
TRACE_EVENT(alloc, TP_PROTO(void *site, size_t bytes), TP_ARGS(site, bytes),
    TP_STRUCT__entry(__field(unsigned long, call_site) __field(size_t, bytes_req) __field(size_t, bytes_alloc)),
    TP_fast_assign(__entry->call_site = (unsigned long)site; __entry->bytes_req = bytes;
                   __entry->bytes_alloc = (bytes + 63) / 64 * 64;),
    TP_printk("bytes_req=%zu", __entry->bytes_req));
TRACE_EVENT(sys_enter, TP_PROTO(long id, size_t count), TP_ARGS(id, count),
    TP_STRUCT__entry(__field(long, id) __field(size_t, count) __field(size_t, size)),
    TP_fast_assign(__entry->id = id; __entry->count = __entry->size = count;),
    TP_printk("id=%ld", __entry->id));
DECLARE_EVENT_CLASS(task, TP_PROTO(const char *comm, int pid, int prio), TP_ARGS(comm, pid, prio),
    TP_STRUCT__entry(__array(char, comm, 16) __field(int, pid) __field(int, prio) __string(filename, comm)),
    TP_fast_assign(snprintf(__entry->comm, 16, "%s", comm); __entry->pid = pid; __entry->prio = prio;
                   __assign_str(filename, comm);),
    TP_printk("comm=%s pid=%d", __entry->comm, __entry->pid));
DEFINE_EVENT(task, waking, TP_PROTO(const char *comm, int pid, int prio), TP_ARGS(comm, pid, prio));
DEFINE_EVENT(task, exec, TP_PROTO(const char *comm, int pid, int prio), TP_ARGS(comm, pid, prio));
DEFINE_EVENT(task, exit, TP_PROTO(const char *comm, int pid, int prio), TP_ARGS(comm, pid, prio));
TRACE_EVENT(fork, TP_PROTO(const char *comm), TP_ARGS(comm), TP_STRUCT__entry(__array(char, child_comm, 16)),
    TP_fast_assign(snprintf(__entry->child_comm, 16, "%s", comm);), TP_printk("%s", __entry->child_comm));
TRACE_EVENT(change, TP_PROTO(const char *comm, int pid, int from, int state), TP_ARGS(comm, pid, from, state),
    TP_STRUCT__entry(__array(char, prev_comm, 16) __field(int, prev_pid) __field(int, prev_prio)
                     __field(long, prev_state) __array(char, next_comm, 16) __field(int, next_pid)
                     __field(int, next_prio)),
    TP_fast_assign(snprintf(__entry->prev_comm, 16, "task%d", from); __entry->prev_pid = from;
                   __entry->prev_prio = 120; __entry->prev_state = state;
                   snprintf(__entry->next_comm, 16, "%s", comm); __entry->next_pid = pid; __entry->next_prio = 19;),
    TP_printk("prev_pid=%d next_pid=%d", __entry->prev_pid, __entry->next_pid));
DECLARE_EVENT_CLASS(packet, TP_PROTO(long address, int len), TP_ARGS(address, len),
    TP_STRUCT__entry(__field(void *, skbaddr) __field(int, len) __field(double, cost) __array(int, marks, 2)),
    TP_fast_assign(__entry->skbaddr = (void *)address; __entry->len = len; __entry->cost = len / 10.0;),
    TP_printk("len=%d", __entry->len));
DEFINE_EVENT(packet, receive, TP_PROTO(long address, int len), TP_ARGS(address, len));
DEFINE_EVENT(packet, rx, TP_PROTO(long address, int len), TP_ARGS(address, len));
TRACE_EVENT(tcp_probe, TP_PROTO(int port, int window, int srtt), TP_ARGS(port, window, srtt),
    TP_STRUCT__entry(__field(unsigned short, dport) __field(unsigned, snd_cwnd) __field(unsigned, snd_wnd)
                     __field(unsigned, srtt) __field(unsigned, rcv_wnd)),
    TP_fast_assign(__entry->dport = port; __entry->snd_cwnd = window; __entry->snd_wnd = 100 * window;
                   __entry->srtt = srtt; __entry->rcv_wnd = 7;),
    TP_printk("dport=%d snd_cwnd=%u", __entry->dport, __entry->snd_cwnd));
// clang-format on

TRACED void allocate(size_t bytes)
{
    trace_alloc(__builtin_return_address(0), bytes);
    WORK();
}

TRACED void load_page(void)
{
    allocate(4000);
    WORK();
}

TRACED void copy_name(void)
{
    allocate(10);
    WORK();
}

TRACED void open_file(void)
{
    copy_name();
    WORK();
}

static volatile int turns = 3;

/* load_page is called once, and copy_name three times from open_file and once from here. */
TRACED void allocations(void)
{
    load_page();
    for (int turn = 0; turn < turns; turn++)
        open_file();
    copy_name();
    WORK();
}

static void *make_system_calls(void *name)
{
    prctl(PR_SET_NAME, name);
    trace_sys_enter(SYS_read, strlen(name));
    trace_sys_enter(SYS_read, strlen(name));
    trace_sys_enter(SYS_ioctl, 100);
    return NULL;
}

TRACED void schedule(const char *comm, const int *numbers)
{
    trace_change(comm, numbers[0], numbers[1], numbers[2]);
    WORK();
}

/* The orders for events take a word and up to three numbers. */
static void fire(const char *order, const char *word, const int *numbers)
{
    long address = strtol(word, NULL, 0);
    if (strcmp(order, "waking") == 0)
        trace_waking(word, numbers[0], numbers[1]);
    else if (strcmp(order, "change") == 0)
        schedule(word, numbers);
    else if (strcmp(order, "exec") == 0)
        trace_exec(word, numbers[0], 0);
    else if (strcmp(order, "exit") == 0)
        trace_exit(word, numbers[0], 0);
    else if (strcmp(order, "fork") == 0)
        trace_fork(word);
    else if (strcmp(order, "receive") == 0)
        trace_receive(address, numbers[0]);
    else if (strcmp(order, "rx") == 0)
        trace_rx(address, numbers[0]);
    else if (strcmp(order, "tcp") == 0)
        trace_tcp_probe((int)address, numbers[0], numbers[1]);
    else if (strcmp(order, "mark") == 0)
        trace_mark(note, "word %s number %d", word, numbers[0]);
    else
        CHECK(strcmp(order, "switch") == 0);
}

static void obey(const char *order, char *word, const int *numbers)
{
    pthread_t thread;
    if (strcmp(order, "allocate") == 0)
        allocations();
    else if (strcmp(order, "calls") == 0)
        CHECK(pthread_create(&thread, NULL, make_system_calls, word) == 0 && pthread_join(thread, NULL) == 0);
    else if (strcmp(order, "nap") == 0)
        usleep(1000 * strtol(word, NULL, 10));
    else if (strcmp(order, "lengths") == 0)
        for (int len = 0; len < strtol(word, NULL, 10); len++)
            trace_receive(0, len);
    else
        fire(order, word, numbers);
}

int main(void)
{
    for (char line[1024]; fgets(line, sizeof line, stdin); puts("done"), fflush(stdout)) {
        for (char *rest = line, *part; (part = strsep(&rest, ",\n")) && *part;) {
            const char *order = strtok(part, " ");
            char *word = strtok(NULL, " ");
            int numbers[3] = {0};
            for (size_t i = 0; i < 3 && (part = strtok(NULL, " ")); i++)
                numbers[i] = (int)strtol(part, NULL, 10);
            obey(order, word ? word : "", numbers);
        }
    }
    return 0;
}
