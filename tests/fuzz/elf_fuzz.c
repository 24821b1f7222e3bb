/* Reads any bytes as a program, as the runtime and `list` do. */
#include "base/memory.h"
#include "elf/functions.h"
#include "elf/names/name_match.h"
#include "fuzz.h"
#include "match/program_events.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int fd = file_holding(data, size);
    AUTO_FREE char *path = string_format("/proc/self/fd/%d", fd);
    struct elf_file file;
    if (elf_open(&file, path) < 0)
        return 0;
    uint64_t address;
    elf_build_id(&file, &address);
    elf_imports(&file, "__gmon_start__");
    struct symbols symbols = {0};
    program_events_add(&symbols, &file);
    symbols_deinit(&symbols);
    struct function_list functions;
    if (!functions_refusal(&file) &&
        function_list_init(&functions, &file, path,
                           FUNCTIONS_BY_RELOCATION | FUNCTIONS_OF_LIBRARIES | FUNCTIONS_WITH_USDT) == 0) {
        struct function_name name;
        for (size_t i = 0; i < functions.count; i++) {
            function_name_of(&name, &functions.items[i], "module");
            name_matches(&name, span_of("std::vector<...>::*"), MATCH_GLOB);
        }
        function_list_deinit(&functions);
    }
    elf_close(&file);
    return 0;
}
