/* Two programs, neither of which has the other's event. The client writes ids, and the server reads them. */
#include "program.h"

#include <ftrail.h>

int main(void)
{
#ifdef SERVER
    CHECK(fclose(fopen("ready", "w")) == 0);
    for (char line[32]; fgets(line, sizeof line, stdin);)
        trace_mark(received, "id %d", (int)strtol(line, NULL, 10));
#else
    for (int id = 1; id <= 3; id++) {
        trace_mark(sent, "id %d user %s", id, "ann");
        dprintf(1, "%d\n", id);
    }
#endif
    return 0;
}
