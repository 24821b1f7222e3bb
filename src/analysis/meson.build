tool_sources += files(
  'activity.c',
  'call_nodes.c',
  'call_tree.c',
  'durations.c',
  'histogram.c',
  'memory_profile.c',
  'off_cpu.c',
  'profile.c',
  'profile_change.c',
  'profile_runs.c',
  'significance.c',
  'tree_profile.c',
)
