/* The parsers of /proc, on this process and its children. */
#include "unit.h"

#include "base/proc/lists.h"
#include "base/proc/maps.h"
#include "base/proc/stat.h"
#include "base/proc/status.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define CHILDREN 20

static void names_may_look_like_the_fields_after_them(void **state)
{
    (void)state;
    cpu_set_t only;
    CPU_ZERO(&only);
    int cpu = sched_getcpu();
    CPU_SET(cpu, &only);
    assert_int_equal(sched_setaffinity(0, sizeof only, &only), 0);
    static const char *const names[] = {"a b",      ") Z 1 2 (",       "((",    "",
                                        "Tgid:\t7", "fifteen letters", "a\n) T"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        prctl(PR_SET_NAME, names[i]);
        struct proc_stat stat = proc_stat_of_thread(getpid(), gettid());
        assert_string_equal(stat.name, names[i]);
        assert_int_equal(stat.state, 'R');
        assert_int_equal(stat.parent, getppid());
        assert_int_equal(stat.group, getpgrp());
        assert_int_equal(stat.cpu, cpu);
        struct proc_status status = proc_status_of(getpid());
        assert_string_equal(status.name, strchr(names[i], '\n') ? "a\\n) T" : names[i]);
        assert_int_equal(status.state, 'R');
        assert_int_equal(status.process, getpid());
    }
}

static void status_has_the_users_and_the_signals(void **state)
{
    (void)state;
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, SIGRTMAX);
    sigprocmask(SIG_SETMASK, &one, NULL);
    raise(SIGRTMAX);
    struct proc_status status = proc_status_of(getpid());
    assert_int_equal(status.pending_signals, UINT64_C(1) << (SIGRTMAX - 1));
    assert_int_equal(status.blocked_signals, status.pending_signals);
    assert_int_equal(status.real_user, getuid());
    assert_int_equal(status.effective_user, geteuid());
    assert_true(status.has_memory);
}

static void children_are_listed_and_followed_to_their_end(void **state)
{
    (void)state;
    if (proc_has_children(getpid(), getpid()) == -ENOENT)
        skip();
    assert_int_equal(proc_has_children(getpid(), getpid()), 0);
    pid_t pids[CHILDREN];
    for (size_t i = 0; i < CHILDREN; i++)
        if (!(pids[i] = fork()))
            _exit(0);
    assert_int_equal(proc_has_children(getpid(), getpid()), 1);
    AUTO_PROC_CLOSE struct proc_file children = PROC_FILE(proc_open("thread-self/children"), KB);
    size_t count = 0;
    for (pid_t child; count < CHILDREN && proc_next_child(&children, &child);)
        assert_int_equal(child, pids[count++]);
    assert_int_equal(count, CHILDREN);
    assert_false(proc_next_child(&children, &(pid_t){0}));
    for (size_t i = 0; i < CHILDREN; i++) {
        waitid(P_PID, (id_t)pids[i], &(siginfo_t){0}, WEXITED | WNOWAIT);
        assert_int_equal(proc_stat_of(pids[i]).state, 'Z');
        assert_true(proc_stat_of(pids[i]).has_ended);
        assert_false(proc_status_of(pids[i]).has_memory);
        waitpid(pids[i], NULL, 0);
        assert_int_equal(proc_stat_of(pids[i]).state, 0);
        assert_int_equal(proc_status_of(pids[i]).state, 0);
    }
}

static void a_directory_is_read_across_refills(void **state)
{
    (void)state;
    for (int fd = 100; fd < 150; fd++)
        assert_int_equal(dup2(STDOUT_FILENO, fd), fd);
    AUTO_PROC_CLOSE struct proc_file descriptors = PROC_FILE(proc_open("self/fd"), 64);
    int next = 100;
    for (int fd; proc_next_id(&descriptors, &fd);)
        if (fd == next)
            close(next++);
    assert_int_equal(next, 150);
}

static struct proc_mapping find_mapping(const void *start, size_t size, char *line)
{
    AUTO_PROC_CLOSE struct proc_file maps = PROC_FILE(proc_open("self/maps"), 8);
    for (struct proc_mapping mapping; proc_next_mapping(&maps, size, line, &mapping);)
        if (mapping.start == (uintptr_t)start)
            return mapping;
    return (struct proc_mapping){.name = "not found"};
}

static void a_mapping_has_its_whole_name_or_the_start_of_it(void **state)
{
    (void)state;
    static const char name[] = "/memfd:a  b (c) 0-1 r-xp and more than a short line has room for (deleted)";
    size_t page = (size_t)getpagesize();
    AUTO_CLOSE int fd = memfd_create("a  b (c) 0-1 r-xp and more than a short line has room for", 0);
    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    char *start = mmap(NULL, 2 * page, PROT_READ, MAP_SHARED, fd, (off_t)(10 * page));
    char line[PROC_MAPS_PREFIX_BYTES + PATH_MAX];
    struct proc_mapping mapping = find_mapping(start, sizeof line, line);
    assert_string_equal(mapping.name, name);
    assert_int_equal(mapping.end - mapping.start, 2 * page);
    assert_int_equal(mapping.offset, 10 * page);
    assert_int_equal(mapping.inode, status.st_ino);
    assert_false(mapping.is_executable);

    assert_int_equal(mprotect(start, 2 * page, PROT_READ | PROT_EXEC), 0);
    mapping = find_mapping(start, PROC_MAPS_PREFIX_BYTES + 4, line);
    assert_true(mapping.is_executable);
    assert_in_range(strlen(mapping.name), 3, strlen(name) - 1);
    assert_memory_equal(mapping.name, name, strlen(mapping.name));
}

static void cpu_times_start_with_their_sum(void **state)
{
    (void)state;
    static const char text[] = "cpu  1 2 3 4 5 6 7 8 9 10\ncpu12 11 12 13 14 15 16 17 18 0 0\nintr 1 2\n";
    AUTO_PROC_CLOSE struct proc_file stat = PROC_FILE(memfd_create("stat", 0), 16);
    assert_int_equal(write_all(stat.fd, text, strlen(text)), 0);
    struct proc_cpu_times times;
    assert_true(proc_next_cpu_times(&stat, &times));
    assert_true(times.cpu == PROC_ALL_CPUS && times.irq == 6);
    assert_true(proc_next_cpu_times(&stat, &times));
    assert_true(times.cpu == 12 && times.irq == 16 && times.softirq == 17 && times.steal == 18);
    assert_false(proc_next_cpu_times(&stat, &times));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_may_look_like_the_fields_after_them),
        cmocka_unit_test(status_has_the_users_and_the_signals),
        cmocka_unit_test(children_are_listed_and_followed_to_their_end),
        cmocka_unit_test(a_directory_is_read_across_refills),
        cmocka_unit_test(a_mapping_has_its_whole_name_or_the_start_of_it),
        cmocka_unit_test(cpu_times_start_with_their_sum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
