/* Says which of its functions still start with their NOPs, and how many pages the calls after that fault in.
 */
#include "program.h"

#include <sys/resource.h>

LEAF(wanted)
LEAF(unwanted)

UNTRACED static long faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

UNTRACED int main(void)
{
    long before = faults();
    for (int i = 0; i < 1000000; i++)
        wanted();
    long after = faults();
    unwanted();
    printf("%02x %02x\n%ld\n", *(const volatile unsigned char *)wanted,
           *(const volatile unsigned char *)unwanted, after - before);
    return 0;
}
