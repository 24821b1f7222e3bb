/* The file `spans`, which lists, defines and removes them. */
#include "base/text.h"
#include "control/files/handlers.h"
#include "control/spans.h"

#include <string.h>

int read_spans(const struct file_request *request)
{
    spans_print(request->control, request->out);
    return 0;
}

static int take_line(const struct file_request *request, struct span line)
{
    char event[PROBE_EVENT_BYTES];
    if (span_starts_with(line, "#"))
        return 0;
    if (!span_starts_with(line, "!"))
        return spans_define(request->control, line, event, request->error);
    /* As with a trigger, the whole definition may follow the "!". */
    struct span name = {line.start + 1, strcspn(line.start + 1, "=" BLANKS)};
    return name.length ? spans_remove(request->control, name, request->error)
                       : FAIL(request->error, EINVAL, "a span is removed with !NAME");
}

int write_spans(const struct file_request *request)
{
    int result =
        request->mode == WRITE_REPLACE ? spans_remove(request->control, span_of(""), request->error) : 0;
    for (const char *rest = request->word; result == 0 && *(rest += strspn(rest, BLANKS));
         rest += strcspn(rest, "\r\n"))
        result = take_line(request, (struct span){rest, strcspn(rest, "\r\n")});
    return result;
}
