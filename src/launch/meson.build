shared_sources += files(
  'preload.c',
  'program_kind.c',
)

tool_sources += files(
  'launch.c',
  'program_files.c',
  'runtime_link.c',
  'signal_state.c',
)
