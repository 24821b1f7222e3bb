/* Does what each line of its standard input says, then answers "done". */
#include "program.h"

#define TRACE_SYSTEM queue
#include <ftrail.h>

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* They have the fields of the kernel's sched and kmem events, so that its transcript can be replayed. */
// clang-format off
TRACE_EVENT(queue_switch, TP_PROTO(int pid), TP_ARGS(pid),
    TP_STRUCT__entry(__array(char, prev_comm, 16) __field(int, prev_pid) __field(long, prev_state)
                     __field(int, next_pid) __field(int, next_prio)),
    TP_fast_assign(__entry->prev_pid = pid;), TP_printk("prev_pid=%d", __entry->prev_pid));
DECLARE_EVENT_CLASS(one_pid, TP_PROTO(int pid), TP_ARGS(pid), TP_STRUCT__entry(__field(int, child_pid)),
    TP_fast_assign(__entry->child_pid = pid;), TP_printk("child_pid=%d", __entry->child_pid));
DEFINE_EVENT(one_pid, queue_wakeup, TP_PROTO(int pid), TP_ARGS(pid));
DEFINE_EVENT(one_pid, queue_process_fork, TP_PROTO(int pid), TP_ARGS(pid));
#undef TRACE_SYSTEM
#define TRACE_SYSTEM pool
DEFINE_EVENT(one_pid, pool_take, TP_PROTO(int pid), TP_ARGS(pid));
DEFINE_EVENT(one_pid, pool_give, TP_PROTO(int pid), TP_ARGS(pid));
// clang-format on

LEAF(vfs_write)
LEAF(vfs_open)
LEAF(vfs_readv)
LEAF(ksys_sync)

TRACED void vfs_read(void)
{
    vfs_open();
    WORK();
}

TRACED void nap(int milliseconds)
{
    usleep(milliseconds * 1000);
    vfs_write();
}

TRACED void deep_nap(int milliseconds)
{
    nap(milliseconds);
    WORK();
}

/* Returns in the parent only after a child has returned from it too. */
TRACED pid_t split(void)
{
    pid_t child = fork();
    CHECK(!child || wait(NULL) == child);
    return child;
}

/* Stays open for one more line. */
TRACED void nest(void)
{
    char line[256];
    CHECK(puts("done") && !fflush(stdout) && fgets(line, sizeof line, stdin));
    vfs_write();
    vfs_read();
    WORK();
}

UNTRACED static void *on_a_thread(void *unused)
{
    vfs_write();
    trace_queue_wakeup(0);
    return unused;
}

UNTRACED static void confine(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, __NR_mprotect, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) == 0);
}

UNTRACED static void obey(const char *order, char *rest)
{
    int number = (int)strtol(rest, NULL, 10);
    pthread_t thread;
    if (strcmp(order, "read") == 0)
        for (int turn = 0; turn < (number ? number : 1); turn++)
            vfs_read();
    else if (strcmp(order, "sync") == 0)
        ksys_sync();
    else if (strcmp(order, "nap") == 0)
        nap(number);
    else if (strcmp(order, "deep_nap") == 0)
        deep_nap(number);
    else if (strcmp(order, "snapshot") == 0)
        tracing_snapshot();
    else if (strcmp(order, "nest") == 0)
        nest();
    else if (strcmp(order, "switch") == 0)
        trace_queue_switch(number);
    else if (strcmp(order, "wakeups") == 0)
        for (int turn = 0; turn < number; turn++)
            trace_queue_wakeup(turn);
    else if (strcmp(order, "thread") == 0)
        CHECK(pthread_create(&thread, NULL, on_a_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
    else if (strcmp(order, "load") == 0)
        CHECK(dlopen(rest, RTLD_NOW));
    else if (strcmp(order, "call") == 0)
        ((void (*)(void))dlsym(dlopen(rest, RTLD_NOW), "in_library"))();
    else if (strcmp(order, "on") == 0)
        tracing_on();
    else if (strcmp(order, "off") == 0)
        tracing_off();
    else if (strcmp(order, "join") == 0)
        CHECK(ftrail_join("../x") < 0 && ftrail_join("nosuch") < 0 && ftrail_join(rest) == 0 &&
              ftrail_join(rest) < 0);
    else if (strcmp(order, "unshare") == 0)
        CHECK(unshare(CLONE_NEWUSER) == 0);
    else if (strcmp(order, "confine") == 0)
        confine();
    else if (strcmp(order, "split") == 0)
        (void)(split() || (_exit(0), 0));
    else if (strcmp(order, "fork") == 0)
        (void)(fork() && (wait(NULL), _exit(0), 0));
    else
        CHECK(strcmp(order, "exec") == 0 && puts("done") && !fflush(stdout) &&
              execle("/bin/cat", "cat", NULL, (char *[]){NULL}));
}

UNTRACED int main(void)
{
    for (char line[256]; fgets(line, sizeof line, stdin); puts("done"), fflush(stdout)) {
        char *rest = line;
        line[strcspn(line, "\n")] = '\0';
        const char *order = strsep(&rest, " ");
        obey(order, rest ? rest : "");
    }
    return 0;
}
