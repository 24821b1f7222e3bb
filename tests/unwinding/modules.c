/* Lists the modules, as a garbage collector does. */
#include "program.h"

#include <link.h>
#include <string.h>

static int count(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    if (context)
        *(int *)context += !strstr(module->dlpi_name, "libftrail");
    return 0;
}

int main(void)
{
    int modules = 0;
    int *on_heap = calloc(1, sizeof *on_heap);
    CHECK(!dl_iterate_phdr(count, &modules) && !dl_iterate_phdr(count, on_heap) &&
          !dl_iterate_phdr(count, NULL));
    printf("%d %d\n", modules, *on_heap);
    free(on_heap);
    EXPECT_ONCE_AT(main, 0);
    return 0;
}
