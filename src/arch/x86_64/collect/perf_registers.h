/* The registers that perf's samples are asked for. */
#pragma once

#include <asm/perf_regs.h>

#define PERF_STACK_POINTER_MASK (1 << PERF_REG_X86_SP)
