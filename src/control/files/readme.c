/*
 * The file README. Scripts test for a feature by searching that file for the feature's syntax, so each is
 * spelled here exactly as the kernel spells it. For the same reason, nothing that ftrail lacks may be named,
 * not even to say that it is missing.
 */
#include "control/files/handlers.h"

// clang-format off
static const char function_commands[] =
    "set_ftrace_filter takes globs, and commands that run when a function is called:\n"
    "\n"
    "  accepts: func_full_name or glob-matching-pattern\n"
    "      a name or a glob; a number stands for that line of available_filter_functions\n"
    "  :mod:<module-name>\n"
    "      after a glob or by itself: only the functions of that program or library\n"
    "  <function>:<trigger>[:count]\n"
    "      a command; write it again after a ! to remove it. <trigger> is one of these:\n"
    "      traceon, traceoff                  set tracing_on\n"
    "      enable_event:<system>:<event>      switch an event on\n"
    "      disable_event:<system>:<event>     switch it off\n"
    "      stacktrace                         record the callers\n"
    "      snapshot                           keep what the rings hold\n"
    "      slower:<time>, worst               keep it after a call that slow, or the slowest so far\n"
    "      usage                              record the thread's CPU time, switches and faults\n";

static const char event_triggers[] =
    "An event's file trigger takes actions that run when the event happens:\n"
    "\n"
    "  <trigger>[:count][if <filter>]\n"
    "      write it again after a ! to remove it. <trigger> is one of these:\n"
    "      traceon, traceoff                  set tracing_on\n"
    "      enable_event:<system>:<event>      switch an event on\n"
    "      disable_event:<system>:<event>     switch it off\n"
    "      stacktrace                         record the callers\n"
    "      snapshot                           keep what the rings hold\n"
    "      enable_hist:<system>:<event>       let that event's hist triggers count\n"
    "      disable_hist:<system>:<event>      pause them\n"
    "      hist                               count the event in a table: see below\n"
    "\n"
    "A filter compares fields, as in: len > 4096 && (name ~ \"*.c\" || call_site.function == parse)\n";

static const char hist_triggers[] =
    "A hist trigger adds up an event's hits in a table, which the event's file hist shows:\n"
    "\n"
    "  hist:keys=<field1[,field2,...]>\n"
    "      a row for each value of these. A key can be any field, or the special string 'common_stacktrace'\n"
    "  [:<var1>=<field|var_ref|numeric_literal>[,<var2>=...]]\n"
    "      variables of the row, with + - * /. Another trigger with the same keys reads one as $<var1>\n"
    "  [:values=<field1[,field2,...]>]        sums, beside the hitcount\n"
    "  [:sort=<field1[,field2,...]>]          the order of the rows; each may end in .descending\n"
    "  [:size=#entries]                       how many rows there is room for: 2048 unless it is given\n"
    "  [:pause][:continue][:clear]            with >>, these change a trigger that exists\n"
    "  [:name=histname1]                      triggers with the same name share one table\n"
    "  [:nohitcount]                          leave that column out\n"
    "  [:<handler>.<action>]\n"
    "  [if <filter>]\n"
    "\n"
    "Every event also has common_pid, common_cpu, common_comm and common_timestamp. A field may end in:\n"
    "\n"
    "  .hex, .sym, .sym-offset                in hexadecimal, or as the name of the code there\n"
    "  .execname, .syscall                    with the name of that thread, or of that system call\n"
    "  .log2, .buckets=size                   a row for each power of two, or for each range of that size\n"
    "  .usecs                                 a timestamp in microseconds\n"
    "  .percent, .graph                       a sum as a share of all rows', or as a bar\n"
    "  .stacktrace                            an array of addresses as a stack trace\n"
    "\n"
    "The handlers, and then the actions:\n"
    "\n"
    "  onmatch(matching.event)                at each hit that has found the variables that it reads\n"
    "  onmax(var)                             when the variable is greater than ever before in its row\n"
    "  onchange(var)                          when it differs from the last time\n"
    "  trace(<synthetic_event>,param list)    generate that event\n"
    "  save(field,...)                        keep these fields in the row\n"
    "  snapshot()                             keep what the rings hold\n";

static const char probes[] =
    "dynamic_events takes a line for each probe:\n"
    "\n"
    "  p[:[<group>/][<event>]] <place> [<args>]\n"
    "      at the entry of a function\n"
    "  r[maxactive][:[<group>/][<event>]] <place> [<args>]\n"
    "      at its return; maxactive is accepted, and not needed\n"
    "  f[:[<group>/][<event>]] <func-name>[%return] [<args>]\n"
    "      at either, with fprobes as the default group\n"
    "  -:[<group>/][<event>]\n"
    "      removes the probes of an event or a group\n"
    "\n"
    "  place: [<module>:]<symbol>\n"
    "  place (kretprobe): [<module>:]<symbol>%return\n"
    "  place (uprobe): <path>:<offset>[%return]\n"
    "      the start of a function, by its name or by its offset in a file\n"
    "  place (USDT): sdt_<provider>:<name>\n"
    "      a probe that the program has already; $arg<N> is its Nth argument\n"
    "  args: <name>=fetcharg[:type]\n"
    "      one field of the event\n";

/* Scripts look for $comm on the line after "fetcharg:", and for ustring within ten lines. */
static const char probe_values[] =
    "One of these is the fetcharg:\n"
    "  $arg<N>, $farg<N>, $retval, $comm      an argument, the result, or the thread's name\n"
    "  %<register>, $stack<index>, $stack     a register, a word of the stack, or the stack pointer\n"
    "  @<address>, @<symbol>[+|-<offset>]     the memory there\n"
    "  +|-[u]<offset>(<fetcharg>)             the memory that a value points to\n"
    "  \\imm-value                             a constant\n"
    "  $tls                                   the address of the module's thread-local variables\n"
    "  <register>>><bits>                     the upper part of a register, as in $arg1>>32\n"
    "  <argname>[->field[->field|.field...]]  a parameter or its member, from the debug information\n"
    "One of these is its type:\n"
    "  char, string, ustring, libcxx_string   a character, or text\n"
    "  s8/16/32/64, u8/16/32/64, x8/16/32/64  an integer: signed, unsigned, or in hexadecimal\n"
    "  f32/64                                 a float or a double\n"
    "  cstring                                text, for which a null pointer is NULL\n"
    "  bool, u32{<name>=<number>,...}         true or false, or an enumerator\n"
    "  symbol                                 an address, printed as a name\n"
    "  b<bit-width>@<bit-offset>/<container-size>\n"
    "                                         some bits of an integer\n"
    "  <type>\\[<array-size>\\]                 an array, as in u8[16]\n"
    "  <type>\\[<fetcharg>\\]                   that many items or characters, as in char[$arg2] or char[$arg2*$arg3]\n"
    "Also, <argname>->* stands for the numbers and strings of a struct, and $arg*->* for those of all.\n"
    "\n"
    "  kernel return probes support: $retval, $arg<N>, $comm\n"
    "      so do ftrail's: at a return, $arg<N> is what the function was called with\n";

static const char synthetic_events[] =
    "A synthetic event has the fields that you give it, and a trigger's action generates it:\n"
    "\n"
    "  s:[synthetic/]<event> <field> [<field>]\n"
    "      a line of dynamic_events; synthetic_events takes the same without the prefix\n"
    "  echo 'late u64 lat; char name[]' >> synthetic_events\n"
    "      a field is an integer, or a string of any length, or of a fixed one as in name[16]\n"
    "  echo 'late u64 lat; long[] stack' >> synthetic_events\n"
    "      or a stack trace\n";

static const char *const sections[] = {
    function_commands,
    event_triggers,
    hist_triggers,
    probes,
    probe_values,
    synthetic_events,
};
// clang-format on

int read_readme(const struct file_request *request)
{
    control_describe_files(request->out);
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        fprintf(request->out, "\n%s", sections[i]);
    return 0;
}
