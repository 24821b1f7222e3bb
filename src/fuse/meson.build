cli_sources += files(
  'mount_namespace.c',
  'open_files.c',
  'server.c',
  'tree.c',
)
