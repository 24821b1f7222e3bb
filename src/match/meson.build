tool_sources += files(
  'events.c',
  'probes.c',
  'program_events.c',
  'unmatched.c',
)
