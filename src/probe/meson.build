tool_sources += files(
  'absence.c',
  'entry.c',
  'names.c',
  'operand.c',
  'result_types.c',
  'site.c',
  'types.c',
)
