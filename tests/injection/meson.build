# A second runtime, which has injection points (src/arch/injection.h). Only the files with points are compiled again.
sources_with_points = files(
  '../../src' / port / 'runtime/event.S',
  '../../src' / port / 'runtime/entry_hooks.S',
  '../../src' / port / 'runtime/exit_hook.S',
  '../../src/runtime/hooks/frames.c',
  '../../src/runtime/hooks/graph_entry.c',
  '../../src/runtime/hooks/writer.c',
)
names_with_points = ['event.S', 'entry_hooks.S', 'exit_hook.S', 'frames.c', 'graph_entry.c', 'writer.c']
other_sources = []
foreach source : runtime_sources
  if import('fs').name(source) not in names_with_points
    other_sources += source
  endif
endforeach

# The assembler includes this file itself, so no compiler reports it as a dependency. Reading it here makes Meson
# run again when it changes, and its hash then changes the compiler's command.
macro_file = '../../src' / port / 'include/port/injection.inc'
import('fs').read(macro_file)
macro_hash = import('fs').hash(macro_file, 'md5')

shared_library('ftrail', sources_with_points, 'points.c',
  objects: runtime.extract_objects(other_sources),
  soversion: 0,
  include_directories: source_root,
  c_args: runtime_arguments + ['-DINJECTION_POINTS', '-DINJECTION_MACRO_HASH=' + macro_hash],
  link_args: runtime_link_arguments,
  link_depends: runtime_exports,
  dependencies: iberty,
  gnu_symbol_visibility: 'hidden',
  override_options: ['b_sanitize=none', 'b_coverage=false', 'b_lto=false'])
