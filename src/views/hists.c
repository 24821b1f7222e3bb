#include "views/hists.h"

#include "base/text.h"
#include "event/hist/print.h"
#include "event/hist/variables.h"
#include "views/locations.h"

struct location_namer {
    struct hist_namer namer;
    struct symbols *symbols;
    char text[LOCATION_MAX_BYTES];
};

static const char *name_address(struct hist_namer *namer, uint32_t image, uint64_t address,
                                enum hist_naming naming)
{
    struct location_namer *own = (struct location_namer *)namer;
    struct location location = naming >= NAMING_FRAME ? symbols_locate_caller(own->symbols, image, address)
                                                      : symbols_locate_code(own->symbols, image, address);
    if (naming == NAMING_INNERMOST_FRAME && location_is_generated(own->symbols, &location))
        return NULL;
    *put_location(own->text, own->symbols, &location, naming == NAMING_SYMBOL ? 0 : OPTION_SYM_OFFSET) = '\0';
    return own->text;
}

void hist_view_print(void *context, const void *bytes, size_t size)
{
    struct hist_view *view = context;
    AUTO_FREE struct hist_rows *rows = allocate_zeroed(1, sizeof *rows);
    if (hist_rows_init(rows, bytes, size) < 0) {
        view->damaged++;
        return;
    }
    view->dropped += rows->head.dropped;
    if (!view->names_events || !hist_keeps_field(&rows->definition)) {
        AUTO_FREE struct location_namer *namer = allocate_zeroed(1, sizeof *namer);
        namer->namer.name = name_address;
        namer->symbols = view->symbols;
        AUTO_FREE char *event = allocate_zeroed(rows->subject.length + 1, 4);
        text_put_escaped(event, rows->subject);
        fputs(view->printed++ ? "\n\n" : "", view->out);
        if (view->names_events)
            fprintf(view->out, "# event: %s\n", event);
        hist_rows_sort(rows, &namer->namer);
        hist_print(rows, &namer->namer, view->out);
    }
    hist_rows_deinit(rows);
}

char *hist_view_text(struct trace *trace, struct hist_view *view)
{
    char *text = NULL;
    size_t size;
    *view = (struct hist_view){
        .symbols = &trace->symbols, .out = open_memstream(&text, &size), .names_events = true};
    for (size_t i = 0; view->out && i < trace->hists.count; i++)
        hist_view_print(view, trace->hists.items[i].bytes, trace->hists.items[i].size);
    if (!view->out || fclose(view->out) != 0)
        memory_exhausted();
    return text;
}
