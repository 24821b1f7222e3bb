tool_sources += files(
  'activity.c',
  'call_tree.c',
  'histogram.c',
  'memory_profile.c',
  'off_cpu.c',
  'one_function.c',
  'profile.c',
)
