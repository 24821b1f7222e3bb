#include "read/module_files.h"

#include "base/text.h"

#include <errno.h>
#include <string.h>

bool module_is_traceable(const struct symbol_module *module)
{
    for (uint32_t at = 0; at < module->head.function_count; at++)
        if (module->functions[at].traceable)
            return true;
    return false;
}

int passed_over_open(const struct passed_over *module, struct elf_file *file)
{
    int result = elf_open(file, module->path);
    if (result < 0 || file->status.st_ino == module->head.inode)
        return result;
    elf_close(file);
    return -ESTALE;
}

char *passed_over_glob(const struct passed_over *module)
{
    char *glob = string_copy(module->name);
    for (char *at = glob; (at = strpbrk(at, BLANKS "'*[\\:"));)
        *at = '?';
    return glob;
}
