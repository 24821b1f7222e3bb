#include "views/kernel_formats.h"

#include "event/print/format_file.h"
#include "read/event.h"

char *kernel_header_page(size_t page_bytes)
{
    return string_format("\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
                         "\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n"
                         "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
                         "\tfield: char data;\toffset:16;\tsize:%zu;\tsigned:0;\n",
                         page_bytes - KERNEL_PAGE_HEADER_BYTES);
}

const char kernel_header_event[] = "# compressed entry header\n"
                                   "\ttype_len    :    5 bits\n"
                                   "\ttime_delta  :   27 bits\n"
                                   "\tarray       :   32 bits\n"
                                   "\n"
                                   "\tpadding     : type == 29\n"
                                   "\ttime_extend : type == 30\n"
                                   "\ttime_stamp : type == 31\n"
                                   "\tdata max type_len  == 28\n";

#define FIELD(declaration, offset, size, is_signed)                                                          \
    "\tfield:" declaration ";\toffset:" #offset ";\tsize:" #size ";\tsigned:" #is_signed ";\n"

// clang-format off
const struct ftrace_event kernel_events[KERNEL_EVENT_COUNT] = {
    {"function", KERNEL_ID_FUNCTION,
     FIELD("unsigned long ip", 8, 8, 0) FIELD("unsigned long parent_ip", 16, 8, 0),
     "\" %ps <-- %ps\", (void *)REC->ip, (void *)REC->parent_ip"},
    {"kernel_stack", EVENT_ID_STACK,
     FIELD("int size", 8, 4, 1) FIELD("unsigned long caller[8]", 16, 64, 0),
     "\"\\t=> %ps\\n\\t=> %ps\\n\\t=> %ps\\n\\t=> %ps\\n\", (void *)REC->caller[0], (void *)REC->caller[1], "
     "(void *)REC->caller[2], (void *)REC->caller[3]"},
    {"hwlat", EVENT_ID_HWLAT,
     FIELD("u64 duration", 8, 8, 0) FIELD("u64 outer_duration", 16, 8, 0) FIELD("u64 steal", 24, 8, 0)
     FIELD("s64 tv_sec", 32, 8, 1) FIELD("long tv_nsec", 40, 8, 1) FIELD("unsigned int smi_count", 48, 4, 0)
     FIELD("unsigned int seqnum", 52, 4, 0) FIELD("unsigned int count", 56, 4, 0),
     "\"cnt:%u\\tts:%010llu.%010lu\\tinner:%llu\\touter:%llu\\tcount:%d\", REC->seqnum, REC->tv_sec, REC->tv_nsec, "
     "REC->duration, REC->outer_duration, REC->count"},
    {"print", EVENT_ID_PRINT,
     FIELD("unsigned long ip", 8, 8, 0) FIELD("char buf[]", 16, 0, 0),
     "\"%ps: %s\", (void *)REC->ip, REC->buf"},
    {"funcgraph_exit", KERNEL_ID_GRAPH_EXIT,
     FIELD("unsigned long func", 8, 8, 0) FIELD("int depth", 16, 4, 1) FIELD("unsigned int overrun", 20, 4, 0)
     FIELD("unsigned long long calltime", 24, 8, 0) FIELD("unsigned long long rettime", 32, 8, 0),
     "\"<-- %ps (%d) (start: %llx  end: %llx) over: %d\", (void *)REC->func, REC->depth, REC->calltime, "
     "REC->rettime, REC->depth"},
    {"funcgraph_entry", KERNEL_ID_GRAPH_ENTRY,
     FIELD("unsigned long func", 8, 8, 0) FIELD("int depth", 16, 4, 1),
     "\"--> %ps (%d)\", (void *)REC->func, REC->depth"},
};

const struct ftrace_event kernel_repeats_event = {"func_repeats", EVENT_ID_CALL_DETAILS,
     FIELD("unsigned long ip", 8, 8, 0) FIELD("unsigned long parent_ip", 16, 8, 0) FIELD("u32 count", 24, 4, 0)
     FIELD("u32 top_delta_ts", 28, 4, 0) FIELD("u32 bottom_delta_ts", 32, 4, 0),
     "\" %ps <-%ps (repeats: %u)\", (void *)REC->ip, (void *)REC->parent_ip, REC->count"};

/* Linux has "retval" since 6.5. Here a call may lack one, as when its end is inferred. */
static const struct ftrace_event exit_with_result = {"funcgraph_exit", KERNEL_ID_GRAPH_EXIT,
     FIELD("unsigned long func", 8, 8, 0) FIELD("int depth", 16, 4, 1) FIELD("unsigned int overrun", 20, 4, 0)
     FIELD("unsigned long long calltime", 24, 8, 0) FIELD("unsigned long long rettime", 32, 8, 0)
     FIELD("unsigned long retval", 40, 8, 0) FIELD("unsigned int no_retval", 48, 4, 0),
     "\"<-- %ps (%d) (start: %llx  end: %llx) over: %d retval: %lx%s\", (void *)REC->func, REC->depth, "
     "REC->calltime, REC->rettime, REC->overrun, REC->retval, REC->no_retval ? \" (not known)\" : \"\""};
// clang-format on

const struct ftrace_event *kernel_event_for_export(const struct ftrace_event *event,
                                                   const struct trace *trace)
{
    return event->id == KERNEL_ID_GRAPH_EXIT && kernel_export_has_results(trace) ? &exit_with_result : event;
}

void kernel_event_print_format(const struct ftrace_event *event, FILE *out)
{
    event_format_print_start(event->name, event->id, out);
    fprintf(out, "%s\nprint fmt: %s\n", event->fields, event->print);
}

void kernel_format_print_with_text(const struct event_format *format, FILE *out)
{
    event_format_print_fields(format, KERNEL_TEXT_LOCATION_BYTES, out);
    fputs(FIELD("__data_loc char[] ftrail_text", 8, 4, 0) "\nprint fmt: \"%s\", __get_str(ftrail_text)\n",
          out);
}
