tool_sources += files(
  'dynamic_events.c',
  'events.c',
  'probes.c',
  'program_events.c',
  'unmatched.c',
)
