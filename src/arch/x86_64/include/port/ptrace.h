/* The type of arch/ptrace.h. */
#pragma once

#include <sys/user.h>

typedef struct user_regs_struct machine_registers;
