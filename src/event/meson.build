shared_sources += files(
  'builtin_events.c',
  'conversion.c',
  'dispatch.c',
  'event_format.c',
  'event_rules.c',
  'event_sites.c',
  'filter/compile.c',
  'filter/number.c',
  'filter/run.c',
  'format_builder.c',
  'function_choice.c',
  'glob.c',
  'marker_format.c',
  'probe/definition.c',
  'probe/format.c',
  'synthetic/definition.c',
  'synthetic/generate.c',
  'tokens.c',
)

tool_sources += files(
  'glob_syntax.c',
  'print/expression_evaluate.c',
  'print/expression_parse.c',
  'print/format_file.c',
  'print/literals.c',
  'print/printing.c',
)
