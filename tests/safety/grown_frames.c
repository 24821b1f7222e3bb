/* For a build whose calls have inferred ends: a frame grows past a call that has returned. Then it crashes.
 */
#include "program.h"

LEAF(before_array)
LEAF(after_array)
LEAF(innocent)

TRACED void culprit(size_t size)
{
    before_array();
    volatile char *array = __builtin_alloca(size);
    array[0] = 0;
    after_array();
    EXPECT_ONCE_AT(after_array, 2);
    innocent();
    abort();
}

int main(int count, char **arguments)
{
    (void)arguments;
    culprit((size_t)count * 4096);
    WORK();
}
