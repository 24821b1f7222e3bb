tool_sources += files(
  'input.c',
  'layout.c',
  'lines.c',
  'log.c',
  'pairing.c',
  'save.c',
  'text.c',
  'text_graph.c',
  'text_records.c',
  'text_tokens.c',
  'trace_dat.c',
)
