/*
 * mlockall() locks the program's memory, all of it and nothing else. The argument names the case. With
 * "size", it prints how many KB it has mapped; $LIMIT_KB is then its limit in the other cases. $CONFINE
 * may be "root", for one without /proc, or "filter". With -DPAST_LIBC it makes the system call itself.
 */
#include "program.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE ((size_t)4096)
#define GUARD_INSTALL 102 /* MADV_GUARD_INSTALL, from Linux 6.13 */
#define NOBODY 65534

LEAF(leaf)

#ifdef PAST_LIBC
#define mlockall lock_directly
static UNTRACED int lock_directly(int flags)
{
    long result = SYS_mlockall;
    __asm__ volatile("syscall" : "+a"(result) : "D"((long)flags) : "rcx", "r11", "memory");
    errno = (int)-result;
    return result < 0 ? -1 : 0;
}
#endif

static int status_fd;

static UNTRACED long status_kb(const char *field)
{
    char text[4096] = "";
    CHECK(pread(status_fd, text, sizeof text - 1, 0) > 0);
    return strtol(strstr(text, field) + strlen(field), NULL, 10);
}

static UNTRACED char *map_pages(size_t count, int protection, int fd)
{
    char *pages = mmap(NULL, count * PAGE, protection, MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

/* The kernel refuses to drop locked pages. */
static UNTRACED int is_locked(void *page)
{
    return madvise(page, PAGE, MADV_DONTNEED) < 0;
}

static UNTRACED int is_resident(void *page)
{
    unsigned char state = 0;
    CHECK(mincore(page, PAGE, &state) == 0);
    return state & 1;
}

static UNTRACED void *idle(void *unused)
{
    pause();
    return unused;
}

static UNTRACED void set_limit(rlim_t bytes)
{
    SKIP_UNLESS(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}) == 0);
    CHECK(geteuid() != 0 || setuid(NOBODY) == 0);
}

static UNTRACED void call_plugin(void)
{
    void *library = dlopen("./libplugin.so", RTLD_NOW);
    CHECK(library);
    ((void (*)(void))dlsym(library, "plugged"))();
    EXPECT_LIBRARY_CALLS(plugged, libplugin, 1);
}

static UNTRACED void forbid_opening(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    SKIP_UNLESS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

int main(int count, char **arguments)
{
    CHECK(count == 2);
    const char *name = arguments[1];
    const char *confinement = getenv("CONFINE") ?: "";
    status_fd = open("/proc/self/status", O_RDONLY);
    char *plain = map_pages(4, PROT_READ | PROT_WRITE, -1);
    char *reserved = map_pages(4, PROT_NONE, -1);
    char *zeros = map_pages(4, PROT_READ | PROT_WRITE, open("/dev/zero", O_RDONLY));
    char *past_end = map_pages(4, PROT_READ, memfd_create("empty", 0));
    pthread_t thread;
    pthread_attr_t attributes;
    CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, 32 * PAGE) == 0);
    CHECK(pthread_create(&thread, &attributes, idle, NULL) == 0);
    if (strcmp(name, "size") == 0)
        return printf("%ld\n", status_kb("VmSize:")) < 0;

    long limit_kb = strtol(getenv("LIMIT_KB") ?: "0", NULL, 10);
    if (strcmp(confinement, "root") == 0)
        SKIP_UNLESS(chroot(".") == 0);
    if (strcmp(confinement, "filter") == 0)
        forbid_opening();
    if (strcmp(name, "privileged") != 0)
        set_limit((rlim_t)(strcmp(name, "too-small") == 0 ? limit_kb / 2 : limit_kb) * 1024);
    if (strcmp(name, "guard") == 0)
        SKIP_UNLESS(madvise(plain + 2 * PAGE, PAGE, GUARD_INSTALL) == 0);

    if (strcmp(name, "too-small") == 0) {
        CHECK(mlock(plain, PAGE) == 0);
        CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) < 0 && errno == ENOMEM);
        CHECK(is_locked(plain) && !is_locked(zeros) && !is_locked(map_pages(1, PROT_READ, -1)));
    } else if (strcmp(name, "exact") == 0) {
        CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0 && is_locked(plain));
    } else if (strcmp(name, "by-number") == 0) {
        CHECK(syscall(SYS_mlockall, MCL_CURRENT | MCL_FUTURE) == 0 && is_locked(plain));
    } else {
        int on_fault = strcmp(name, "on-fault") == 0 ? MCL_ONFAULT : 0;
        long resident_kb = status_kb("VmRSS:");
        CHECK(mlockall(MCL_CURRENT | MCL_FUTURE | 1 << 20) < 0 && errno == EINVAL);
        int result = mlockall(MCL_CURRENT | MCL_FUTURE | on_fault);
        SKIP_UNLESS(result == 0 || strcmp(name, "privileged") != 0);
        CHECK(result == 0);
        CHECK(is_resident(plain) == !on_fault && is_resident(zeros) == !on_fault);
        CHECK(is_locked(plain) && is_locked(reserved) && is_locked(zeros) && is_locked(past_end));
        CHECK(is_locked(map_pages(1, PROT_READ, -1)));
        CHECK(status_kb("VmRSS:") - resident_kb <= limit_kb);

        /* The runtime maps memory for a new module. */
        if (!*confinement)
            call_plugin();
        CHECK(status_kb("VmLck:") <= limit_kb);

        CHECK(mlockall(MCL_CURRENT) == 0);
        CHECK(is_locked(plain) && !is_locked(map_pages(1, PROT_READ, -1)));
    }
    leaf();
    EXPECT_ONCE_AT(leaf, 1);
    return 0;
}
