source_root = include_directories('.', '../include', port / 'include')

# Built twice: into the runtime and into the tools. These need libc alone, and never call malloc.
shared_sources = []
runtime_sources = []
tool_sources = []
cli_sources = []
foreach folder : ['analysis', port, 'attach', 'base', 'capture', 'cli', 'clock', 'collect', 'control',
                  'doctor', 'elf', 'event', 'format', 'fuse', 'launch', 'match', 'probe', 'read', 'record', 'ring', 'runtime', 'shm', 'tracers', 'views']
  subdir(folder)
endforeach
runtime_sources += shared_sources
tool_sources += shared_sources

# Hooks run between any two instructions of the program: no vector registers, and no calls that the compiler
# makes up. The runtime must not be traceable itself. These follow CFLAGS, and undo what distributions put there.
runtime_arguments = arch_arguments + arch_runtime_arguments + [
  '-fno-stack-protector',
  '-fpatchable-function-entry=0',
  '-fasynchronous-unwind-tables',
  # A definition made with -Wp reaches the preprocessor after every plain -U.
  '-U_FORTIFY_SOURCE',
  '-Wp,-U_FORTIFY_SOURCE',
  '-fno-builtin',
  # With exceptions, a cleanup attribute needs libgcc_s.
  '-fno-exceptions',
  # Link-time optimization would compile it again, with the linker's flags.
  '-fno-lto',
  '-ftls-model=initial-exec',
] + cc.get_supported_arguments('-fno-tree-loop-distribute-patterns', '-fno-non-call-exceptions')

runtime_exports = files('runtime/exports.map', 'runtime/variables.ld')
runtime_link_arguments = [
  '-Wl,--version-script=' + meson.current_source_dir() / 'runtime/exports.map',
  # Of the linkers, only GNU's is sure to take a script that adds to its own.
  '-fuse-ld=bfd',
  '-Wl,-T,' + meson.current_source_dir() / 'runtime/variables.ld',
  # The cache of analyses tells builds apart by it.
  '-Wl,--build-id=sha1',
  '-Wl,-z,now,-z,nodelete,-z,noexecstack,-Bsymbolic-functions,--exclude-libs,ALL',
]
# Older loaders must be able to relocate it: see launch/preload/unversion.c.
runtime_link_arguments += cc.get_supported_link_arguments('-Wl,-z,nopack-relative-relocs', '-Wl,-z,nomark-plt')

tool_arguments = arch_arguments + [
  # So that the linker can drop from libftrail-control what only the command uses, such as its calls of exit().
  '-ffunction-sections',
  '-fdata-sections',
  '-DRUNTIME_FROM_BINDIR="../@0@"'.format(get_option('libdir')),
]
if get_option('fuzz')
  tool_arguments += ['-fsanitize=fuzzer-no-link', '-fno-sanitize-recover=all']
endif
tool_dependencies = [zstd, iberty, elfutils, tracefs, traceevent, tracecmd, zlib, dependency('threads'),
                     cc.find_library('m')]
# Packing a struct's members into vectors stalls the readers' loops, which load them again one by one.
tools_library = static_library('ftrail-tools', tool_sources,
  c_args: [tool_arguments, '-fno-tree-slp-vectorize'],
  include_directories: source_root,
  gnu_symbol_visibility: 'hidden',
  dependencies: tool_dependencies)
tools = declare_dependency(
  compile_args: arch_arguments,
  link_args: arch_arguments,
  include_directories: source_root,
  dependencies: tool_dependencies,
  link_with: tools_library)
