# The inline assembly is in AT&T's syntax, whatever CFLAGS asks for.
arch_arguments = ['-masm=att']
arch_runtime_arguments = ['-mgeneral-regs-only']
patch_site_flag = '-fpatchable-function-entry=5'

# Nothing links Zydis: it is mapped for as long as code is being decoded.
cc.has_header('Zydis/Zydis.h', required: true)
zydis_major = cc.compute_int('ZYDIS_VERSION_MAJOR(ZYDIS_VERSION)', prefix: '#include <Zydis/Zydis.h>')
if zydis_major < 3
  error('ftrail needs Zydis 3.2 or later')
elif zydis_major == 3
  add_project_arguments('-DHAVE_ZYDIS_3', language: 'c')
endif
zydis_file = run_command(cc.cmd_array(), '-print-file-name=libZydis.so', check: true).stdout().strip()
add_project_arguments('-DDECODER_LIBRARY_DIRECTORY="@0@"'.format(import('fs').parent(zydis_file)), language: 'c')

shared_sources += files(
  'attach/continuation.S',
  'call_on_stack.S',
  'elf/decoder.c',
  'elf/effects.c',
  'elf/patterns.c',
  'elf/relocation.c',
  'elf/usdt_operand.c',
  'elf/usdt_site.c',
  'launch/system_calls.c',
)

runtime_sources += files(
  'runtime/cpu_tag.c',
  'runtime/entry_hooks.S',
  'runtime/event.S',
  'runtime/exit_hook.S',
  'runtime/jump_buffer.c',
  'runtime/jumps.c',
  'runtime/offsets.c',
  'runtime/posix_clock.S',
  'runtime/saved_registers.c',
  'runtime/stubs.S',
  'runtime/thunks.S',
  'runtime/trampoline.c',
  'runtime/trampoline_origin.c',
  'runtime/trampoline_tables.c',
  'runtime/unwind.c',
  'runtime/usdt_hook.S',
  'runtime/vectors.c',
  'runtime/wrappers.S',
)

tool_sources += files(
  'attach/bootstrap.S',
  'attach/machine.c',
  'format/short_records.c',
  'probe/abi.c',
  'probe/data_flow.c',
  'probe/references.c',
)
