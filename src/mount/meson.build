cli_sources += files(
  'disguise.c',
  'open_files.c',
  'server.c',
  'tree.c',
)
