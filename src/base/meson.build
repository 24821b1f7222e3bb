shared_sources += files(
  'locked_file.c',
  'pages.c',
)

tool_sources += files(
  'error.c',
  'id_map.c',
  'io.c',
  'memory.c',
  'name_table.c',
  'parse.c',
  'process_status.c',
  'text.c',
)
