#include "cli/share.h"

#include "base/parse.h"

#include <string.h>

uint64_t min_share_of(const struct command *command, const char *text)
{
    AUTO_FREE char *number = string_copy(text);
    if (*number && number[strlen(number) - 1] == '%')
        number[strlen(number) - 1] = '\0';
    uint64_t share;
    if (!parse_scaled(number, WHOLE_SHARE / 100, &share) || share > WHOLE_SHARE)
        usage_error(command, "--min-share takes a percentage from 0 to 100, such as 0.5, not '%s'", text);
    return share;
}
