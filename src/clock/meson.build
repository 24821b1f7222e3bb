shared_sources += files(
  'steady_clock.c',
)

tool_sources += files(
  'clock.c',
)
