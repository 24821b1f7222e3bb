/* Parses the format files named on the command line with libtraceevent, and prints each one's fields. */
#include <stdio.h>
#include <traceevent/event-parse.h>

int main(int argc, char **argv)
{
    struct tep_handle *tep = tep_alloc();
    for (int i = 1; i < argc; i++) {
        static char text[65536];
        FILE *file = fopen(argv[i], "r");
        struct tep_event *event;
        if (!file || tep_parse_format(tep, &event, text, fread(text, 1, sizeof text, file), "system") != 0)
            return 1;
        printf("%s%s", event->name, event->flags & TEP_EVENT_FL_FAILED ? " (raw)" : "");
        for (const struct tep_format_field *field = event->format.fields; field; field = field->next)
            printf(" %s@%d", field->name, field->offset);
        printf("\n");
        fclose(file);
    }
    return 0;
}
