/* backtrace() finds every caller, in order. Link with -rdynamic. */
#include "program.h"

#include <dlfcn.h>
#include <execinfo.h>

TRACED void innermost(void)
{
    void *addresses[64];
    int count = backtrace(addresses, 64);
    for (int i = 0; i < count; i++) {
        Dl_info info;
        if (dladdr((char *)addresses[i] - 1, &info) && info.dli_sname)
            puts(info.dli_sname);
    }
}

TRACED void middle(void)
{
    innermost();
    WORK();
}

TRACED void outer(void)
{
    middle();
    WORK();
}

int main(void)
{
    outer();
    EXPECT_ONCE_AT(innermost, 3);
    return 0;
}
