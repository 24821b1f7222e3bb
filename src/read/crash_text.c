#include "read/crash_text.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#define TEXT "%.5000s"

bool signal_is_crash(int signal)
{
    return signal == SIGILL || signal == SIGTRAP || signal == SIGABRT || signal == SIGBUS ||
           signal == SIGFPE || signal == SIGSEGV || signal == SIGSYS;
}

static const char *doubt_about(const struct catalog_crash *head)
{
    return head->flags & CRASH_IS_INFERRED ? " (inferred: this may not be what ended the process)" : "";
}

static char *describe_fault(const struct crash *crash, const char *thread)
{
    const struct catalog_crash *head = &crash->head;
    AUTO_FREE char *place = *crash->text ? string_format(" in " TEXT, crash->text) : string_copy("");
    const char *handled = head->flags & CRASH_WAS_HANDLED ? ", and its handler ran" : "";
    const char *doubt = doubt_about(head);
    if (head->code == head->address)
        return string_format("%s faulted at 0x%" PRIx64 "%s, by jumping there%s%s", thread, head->code, place,
                             handled, doubt);
    return string_format("%s faulted at 0x%" PRIx64 "%s, accessing 0x%" PRIx64 "%s%s%s", thread, head->code,
                         place, head->address,
                         head->flags & CRASH_IS_NEAR_STACK ? " just outside its stack" : "", handled, doubt);
}

char *crash_sentence(const struct crash *crash, const char *thread)
{
    const struct catalog_crash *head = &crash->head;
    const char *signal = sigabbrev_np((int)head->signal) ? sigabbrev_np((int)head->signal) : "RT";
    if (head->cause == CRASH_FAULT)
        return describe_fault(crash, thread);
    if (head->cause == CRASH_SENT) {
        AUTO_FREE char *address = head->code ? string_format(" at 0x%" PRIx64, head->code) : string_copy("");
        return string_format("%s raised SIG%s%s%s" TEXT "%s", thread, signal, address,
                             *crash->text ? " in " : "", crash->text, doubt_about(head));
    }
    if (head->tid)
        return string_format("%s got SIG%s, at an address that is not known: " TEXT, thread, signal,
                             crash->text);
    return string_format("which thread got SIG%s, and where, is not known: " TEXT, signal, crash->text);
}
