/* What the runtime does about execs that do not go through libc's exec family. */
#pragma once

/* Takes the arguments of syscall() for SYS_execve or SYS_execveat. Not for a static program. */
long exec_system_call(long number, long first, long second, long third, long fourth, long fifth);

/*
 * For a program that can exec past libc: takes the runtime's entry out of its LD_PRELOAD, since no wrapper
 * could check that the entry suits the next program.
 */
void exec_withdraw_entry(void);
