shared_sources += files(
  'attach/continuation.S',
  'call_on_stack.S',
  'elf/decoder.c',
  'elf/relocation.c',
  'launch/system_calls.c',
)

runtime_sources += files(
  'runtime/code.c',
  'runtime/event.S',
  'runtime/hooks.S',
  'runtime/jump_buffer.c',
  'runtime/stubs.S',
  'runtime/thunks.S',
  'runtime/trampoline.c',
  'runtime/unwind.c',
  'runtime/vectors.c',
  'runtime/wrappers.S',
)

tool_sources += files(
  'attach/bootstrap.S',
  'attach/machine.c',
  'probe/abi.c',
  'probe/callee.c',
  'probe/locations.c',
  'probe/machine_code.c',
  'probe/memory_use.c',
  'probe/parameters.c',
  'probe/prologue.c',
  'probe/result_use.c',
)
