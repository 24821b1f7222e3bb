#include "event/builtin_events.h"

#include "event/event_rules.h"

#define MAX_FIELDS 8

struct builtin_field {
    const char *type;
    const char *name;
    struct ftrail_field layout;
};

// clang-format off
#define NUMBER(type, name, size, kind) {type, name, {size, size, size, FTRAIL_KIND_##kind, FTRAIL_SHAPE_SINGLE}}
#define ADDRESS(name) NUMBER("unsigned long", name, 8, UNSIGNED)
#define POINTER(name) NUMBER("const void *", name, 8, POINTER)
#define INT(name) NUMBER("int", name, 4, SIGNED)
#define PID(name) NUMBER("pid_t", name, 4, SIGNED)
#define U8(name) NUMBER("u8", name, 1, UNSIGNED)
#define U16(name) NUMBER("u16", name, 2, UNSIGNED)
#define U32(name) NUMBER("u32", name, 4, UNSIGNED)
#define U64(name) NUMBER("u64", name, 8, UNSIGNED)
#define COMM(name) {"char", name, {1, THREAD_NAME_BYTES, 1, FTRAIL_KIND_SIGNED, FTRAIL_SHAPE_ARRAY}}
#define STRING(name) {"char", name, {4, 4, 1, FTRAIL_KIND_SIGNED, FTRAIL_SHAPE_DYNAMIC}}

#define LOCK_KINDS "__print_flags(REC->flags, \"|\", { 2, \"READ\" }, { 4, \"WRITE\" }, { 32, \"MUTEX\" })"
#define CALL_SYMBOL(number, name) ", { " #number ", \"" #name "\" }"
#define WAIT_KINDS "__print_symbolic(REC->kind, { 0, \"mutex\" }, { 1, \"rwlock\" }, { 2, \"condition\" }, " \
                   "{ 3, \"semaphore\" }, { 4, \"futex\" }, { 5, \"join\" }, { 6, \"pipe\" }, { 7, \"eventfd\" }, " \
                   "{ 8, \"socket\" }, { 9, \"poll\" }, { 10, \"sleep\" }, { 11, \"file\" }, { 12, \"child\" }, " \
                   "{ 13, \"other\" })"
#define WAKE_ACTIONS "__print_symbolic(REC->action, { 0, \"none\" }, { 1, \"unlock\" }, { 2, \"notify\" }, " \
                     "{ 3, \"post\" }, { 4, \"futex\" }, { 5, \"write\" }, { 6, \"close\" }, { 7, \"read\" }, " \
                     "{ 8, \"thread_exit\" }, { 9, \"exit\" }, { 10, \"signal\" })"
#define NOISE_ARGUMENTS "REC->start / 1000000000, REC->start % 1000000000, REC->duration, " \
                        "REC->inner ? \"inner\" : \"outer\""

static const struct {
    const char *system;
    const char *name;
    struct builtin_field fields[MAX_FIELDS];
    const char *print;
    const char *arguments;
} builtins[BUILTIN_COUNT] = {
    [BUILTIN_KMALLOC] = {"kmem", "kmalloc",
        {ADDRESS("call_site"), POINTER("ptr"), NUMBER("size_t", "bytes_req", 8, UNSIGNED)},
        "call_site=%pS ptr=%p bytes_req=%zu", "(void *)REC->call_site, REC->ptr, REC->bytes_req"},
    [BUILTIN_KFREE] = {"kmem", "kfree",
        {ADDRESS("call_site"), POINTER("ptr")},
        "call_site=%pS ptr=%p", "(void *)REC->call_site, REC->ptr"},
    [BUILTIN_CONTENTION_BEGIN] = {"lock", "contention_begin",
        {POINTER("lock_addr"), ADDRESS("call_site"), U32("flags")},
        "%p (flags=%s) call_site=%pS", "REC->lock_addr, " LOCK_KINDS ", (void *)REC->call_site"},
    [BUILTIN_CONTENTION_END] = {"lock", "contention_end",
        {POINTER("lock_addr"), ADDRESS("call_site"), U32("flags"), INT("ret"), U64("wait_ns")},
        "%p (ret=%d) wait_ns=%llu", "REC->lock_addr, REC->ret, REC->wait_ns"},
    [BUILTIN_SIGNAL_DELIVER] = {"signal", "signal_deliver",
        {ADDRESS("sa_handler"), INT("sig")},
        "sig=%d sa_handler=%ps", "REC->sig, (void *)REC->sa_handler"},
    [BUILTIN_WAIT_END] = {"wait", "wait_end",
        {U64("wait_ns"), U64("object"), U64("mutex"), U8("call"), U8("kind"), U8("action"), U8("flags"), U32("wakes")},
        "%s kind=%s wait_ns=%llu action=%s object=0x%llx",
        "__print_symbolic(REC->call" WAIT_CALLS(CALL_SYMBOL) "), " WAIT_KINDS ", REC->wait_ns, " WAKE_ACTIONS
        ", REC->object"},
    [BUILTIN_WAKE] = {"wait", "wake",
        {U64("object"), U16("action"), U16("flags")},
        "action=%s object=0x%llx", WAKE_ACTIONS ", REC->object"},
    [BUILTIN_HOLD] = {"ftrace", "lockhold",
        {POINTER("lock_addr"), ADDRESS("call_site"), U32("step")},
        "pthread_%s(%p) <-%ps",
        "__print_symbolic(REC->step, { 0, \"mutex_lock\" }, { 1, \"mutex_unlock\" }, { 2, \"rwlock_rdlock\" }, "
        "{ 3, \"rwlock_wrlock\" }, { 4, \"rwlock_unlock\" }, { 5, \"cond_wait\" }), REC->lock_addr, "
        "(void *)REC->call_site"},
    [BUILTIN_USAGE] = {"ftrace", "usage",
        {U64("cpu_ns"), U64("sleeps"), U64("preemptions"), U64("faults"), U64("is_exit")},
        "usage at %s: cpu_ns=%llu sleeps=%llu preemptions=%llu faults=%llu",
        "REC->is_exit ? \"exit\" : \"entry\", REC->cpu_ns, REC->sleeps, REC->preemptions, REC->faults"},
    [BUILTIN_SWITCH] = {"sched", "sched_switch",
        {COMM("prev_comm"), PID("prev_pid"), INT("prev_prio"), NUMBER("long", "prev_state", 8, SIGNED),
         COMM("next_comm"), PID("next_pid"), INT("next_prio")},
        "prev_comm=%s prev_pid=%d prev_prio=%d prev_state=%s ==> next_comm=%s next_pid=%d next_prio=%d",
        "REC->prev_comm, REC->prev_pid, REC->prev_prio, "
        "REC->prev_state == 1 ? \"S\" : REC->prev_state == 256 ? \"R+\" : \"?\", "
        "REC->next_comm, REC->next_pid, REC->next_prio"},
    [BUILTIN_FORK] = {"sched", "sched_process_fork",
        {COMM("parent_comm"), PID("parent_pid"), COMM("child_comm"), PID("child_pid")},
        "comm=%s pid=%d child_comm=%s child_pid=%d",
        "REC->parent_comm, REC->parent_pid, REC->child_comm, REC->child_pid"},
    [BUILTIN_EXEC] = {"sched", "sched_process_exec",
        {STRING("filename"), PID("pid"), PID("old_pid")},
        "filename=%s pid=%d old_pid=%d", "__get_str(filename), REC->pid, REC->old_pid"},
    [BUILTIN_EXIT] = {"sched", "sched_process_exit",
        {COMM("comm"), PID("pid"), INT("prio")},
        "comm=%s pid=%d prio=%d", "REC->comm, REC->pid, REC->prio"},
    [BUILTIN_PAGE_FAULT] = {FAULT_SYSTEM, "page_fault_user",
        {ADDRESS("address"), ADDRESS("ip")},
        "address=0x%lx ip=%pS", "REC->address, (void *)REC->ip"},
    [BUILTIN_WAKEUP] = {"ftrace", "wakeup",
        {PID("prev_pid"), INT("prev_prio"), U32("prev_state"), U32("is_switch"), U32("next_cpu"),
         COMM("next_comm"), PID("next_pid"), INT("next_prio")},
        " %7d:%3d:%c %s [%03d] %7d:%3d:R %s",
        "REC->prev_pid, REC->prev_prio, REC->prev_state, REC->is_switch ? \"==>\" : \"  +\", REC->next_cpu, "
        "REC->next_pid, REC->next_prio, REC->next_comm"},
    [BUILTIN_IRQ_NOISE] = {NOISE_SYSTEM, "irq_noise",
        {U64("start"), U64("duration"), U32("inner")},
        "start %llu.%09llu duration %llu ns %s", NOISE_ARGUMENTS},
    [BUILTIN_THREAD_NOISE] = {NOISE_SYSTEM, "thread_noise",
        {U64("start"), U64("duration"), U32("inner"), U32("stopped")},
        "start %llu.%09llu duration %llu ns %s %s", NOISE_ARGUMENTS ", REC->stopped ? \"stopped\" : \"preempted\""},
};
// clang-format on

struct event_format builtin_name(enum builtin_event event)
{
    static const struct catalog_event ordinary = {.flags = EVENT_IS_BUILTIN};
    static const struct catalog_event tracers = {.flags = EVENT_IS_BUILTIN | EVENT_IS_TRACERS};
    bool is_tracers = event == BUILTIN_HOLD || event == BUILTIN_USAGE || event == BUILTIN_WAKEUP;
    return (struct event_format){.head = is_tracers ? &tracers : &ordinary,
                                 .system = builtins[event].system,
                                 .name = builtins[event].name};
}

struct event_format builtin_format(enum builtin_event event, struct format_buffer *buffer)
{
    struct event_format format = builtin_name(event);
    struct format_builder builder;
    builder_begin(&builder, buffer, span_of(format.system), span_of(format.name));
    builder.head.flags = format.head->flags;
    const struct builtin_field *fields = builtins[event].fields;
    for (size_t i = 0; i < MAX_FIELDS && fields[i].name; i++)
        builder_add_field(&builder, fields[i].layout, span_of(fields[i].type), span_of(fields[i].name));
    builder_begin_print(&builder, span_of(builtins[event].print));
    builder_append(&builder, span_of(", "));
    builder_append(&builder, span_of(builtins[event].arguments));
    builder_end(&builder, &format);
    return format;
}

bool event_is(const struct event_format *format, enum builtin_event event)
{
    return (format->head->flags & EVENT_IS_BUILTIN) && span_is(span_of(format->name), builtins[event].name);
}

bool settings_want_builtins(const struct settings *settings, enum builtin_event first,
                            enum builtin_event last)
{
    for (enum builtin_event event = first; event <= last; event++) {
        struct event_format name = builtin_name(event);
        if (settings_want_event(settings, &name))
            return true;
    }
    return false;
}
