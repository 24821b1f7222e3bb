/* Runs a function on another stack, without a system call. */
#pragma once

/* `stack_top` is a multiple of 16. */
void call_on_stack(void *context, void (*function)(void *), void *stack_top);
