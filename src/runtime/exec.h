/* The wrappers of the exec family, for a program that calls syscall() instead. */
#pragma once

/* Takes the arguments of syscall() for SYS_execve or SYS_execveat. Not for a static program. */
long exec_system_call(long number, long first, long second, long third, long fourth, long fifth);
