tool_sources += files(
  'attach.c',
  'inject.c',
  'launch.c',
  'safe_point.c',
  'stop.c',
  'target.c',
  'tracee.c',
  'x86_64/bootstrap.S',
  'x86_64/machine.c',
)
