source_root = include_directories('.')

# Built twice: into the runtime and into the tools. These need libc alone, and never call malloc.
shared_sources = files(
  'base/pages.c',
  'select/elf_file.c',
  'select/functions.c',
  'select/glob.c',
  'select/names.c',
  'trail/bank.c',
  'trail/mapping.c',
)

runtime_sources = shared_sources + files(
  'runtime/confinement.c',
  'runtime/exec.c',
  'runtime/function.c',
  'runtime/graph.c',
  'runtime/join.c',
  'runtime/loader.c',
  'runtime/memory_lock.c',
  'runtime/modules.c',
  'runtime/patch.c',
  'runtime/prefault.c',
  'runtime/private_libc.c',
  'runtime/process.c',
  'runtime/publish.c',
  'runtime/rebind.c',
  'runtime/stubs.c',
  'runtime/thread.c',
  'runtime/wrappers.c',
  'runtime/writer.c',
  'runtime/x86_64/code.c',
  'runtime/x86_64/hooks.S',
  'runtime/x86_64/stubs.S',
  'runtime/x86_64/unwind.c',
  'runtime/x86_64/wrappers.S',
)

# Hooks run between any two instructions of the program: no vector registers, and no calls that the compiler
# makes up. The runtime must not be traceable itself.
runtime_arguments = [
  '-mgeneral-regs-only',
  '-fno-stack-protector',
  '-fpatchable-function-entry=0',
  '-fasynchronous-unwind-tables',
  '-U_FORTIFY_SOURCE',
  '-fno-builtin',
  '-ftls-model=initial-exec',
] + cc.get_supported_arguments('-fno-tree-loop-distribute-patterns')

runtime_exports = files('runtime/exports.map')
runtime_link_arguments = [
  '-Wl,--version-script=' + meson.current_source_dir() / 'runtime/exports.map',
  '-Wl,-z,now,-z,nodelete,-z,noexecstack,-Bsymbolic-functions',
]

tool_sources = shared_sources + files(
  'attach/launch.c',
  'base/error.c',
  'base/id_map.c',
  'base/io.c',
  'base/memory.c',
  'base/parse.c',
  'base/text.c',
  'control/files.c',
  'control/globs.c',
  'control/options.c',
  'control/session.c',
  'control/verdict.c',
  'read/calls.c',
  'read/caveats.c',
  'read/matching.c',
  'read/narrow.c',
  'read/replay.c',
  'read/stream.c',
  'read/symbols.c',
  'read/timeline.c',
  'read/trace.c',
  'store/chunk_reader.c',
  'store/chunk_writer.c',
  'store/columns.c',
  'store/output_file.c',
  'store/recorder.c',
  'trail/clock.c',
  'trail/growth.c',
  'trail/live.c',
  'trail/ring_reader.c',
  'views/output.c',
  'views/profile.c',
  'views/profile_print.c',
  'views/text.c',
  'views/text_graph.c',
  'views/text_lines.c',
)

tool_arguments = ['-DRUNTIME_FROM_BINDIR="../@0@"'.format(get_option('libdir'))]
if get_option('fuzz')
  tool_arguments += ['-fsanitize=fuzzer-no-link', '-fno-sanitize-recover=all']
endif
tool_dependencies = [zstd, iberty, dependency('threads')]
tools = declare_dependency(
  include_directories: source_root,
  dependencies: tool_dependencies,
  link_with: static_library('ftrail-tools', tool_sources,
    c_args: tool_arguments,
    dependencies: tool_dependencies))

cli_sources = files(
  'cli/cli.c',
  'cli/extract.c',
  'cli/list.c',
  'cli/ls.c',
  'cli/main.c',
  'cli/profile.c',
  'cli/reading.c',
  'cli/record.c',
  'cli/report.c',
  'cli/rm.c',
  'cli/terminal.c',
)
