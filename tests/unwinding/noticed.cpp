// Ways in which a program looks at its own stack. Each argument names one; "wait" waits for a file named go.
#include "program.h"

#include <atomic>
#include <csignal>
#include <cstring>
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <unistd.h>

static const char *name_of(void *address)
{
    Dl_info info;
    return dladdr(address, &info) && info.dli_sname ? info.dli_sname : "?";
}

static std::atomic<int> destructors;
static volatile bool has_started;

struct counted {
    ~counted()
    {
        destructors++;
    }
};

extern "C" {
TRACED void prints_caller()
{
    printf("caller %s\n", name_of(__builtin_return_address(0)));
}

TRACED void prints_caller_late(int count)
{
    char text[200];
    for (int i = 0; i < count; i++)
        snprintf(text, sizeof text, "%d", i);
    if (count > 2)
        printf("late caller %s\n", name_of(__builtin_return_address(0)));
}

TRACED void prints_stack()
{
    void *frames[32];
    int count = backtrace(frames, 32);
    printf("%d frames, from %s\n", count, name_of(frames[1]));
}

TRACED void callers()
{
    prints_caller();
    prints_caller_late(3);
    prints_stack();
    WORK();
}

TRACED long load(volatile long *pointer)
{
    return pointer[0] + pointer[1] * 3;
}

long (*volatile load_pointer)(volatile long *) = load;

TRACED long crash()
{
    return load_pointer(nullptr) + 1;
}

TRACED int compute(int value)
{
    for (volatile int i = 0; i < 1; i++) {
    }
    return value * 3 + 1;
}

TRACED void spin()
{
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
    has_started = true;
    for (volatile int value = 0;;)
        value = compute(value & 0xff);
}
}

static void *cancelled(void *)
{
    counted held;
    spin();
    return nullptr;
}

static void cancel(int count)
{
    for (int i = 0; i < count; i++) {
        has_started = false;
        pthread_t thread;
        pthread_create(&thread, nullptr, cancelled, nullptr);
        while (!has_started)
            usleep(50);
        pthread_cancel(thread);
        pthread_join(thread, nullptr);
    }
    printf("%d destructors\n", destructors.load());
}

static void on_fault(int, siginfo_t *, void *context)
{
    printf("fault in %s\n", name_of((void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP]));
    throw 1;
}

TRACED static void fault()
{
    struct sigaction action = {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO | SA_NODEFER;
    sigaction(SIGSEGV, &action, nullptr);
    try {
        crash();
    } catch (int) {
        puts("caught");
    }
}

int main(int, char **argv)
{
    while (*++argv) {
        if (!strcmp(*argv, "wait")) {
            dprintf(1, "ready\n");
            while (access("go", F_OK) != 0)
                usleep(10000);
        } else if (!strcmp(*argv, "callers")) {
            callers();
        } else if (!strcmp(*argv, "fault")) {
            fault();
        } else if (!strcmp(*argv, "crash")) {
            crash();
        } else {
            cancel(atoi(*argv));
        }
    }
    return 0;
}
