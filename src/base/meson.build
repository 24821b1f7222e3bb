shared_sources += files(
  'digest.c',
  'locked_file.c',
  'pages.c',
  'proc/file.c',
  'proc/maps.c',
)

tool_sources += files(
  'date_time.c',
  'error.c',
  'id_map.c',
  'io.c',
  'memory.c',
  'memory_exhausted.c',
  'name_table.c',
  'parallel.c',
  'parse.c',
  'proc/lists.c',
  'proc/stat.c',
  'proc/status.c',
  'text.c',
)
