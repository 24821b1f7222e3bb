tool_sources += files(
  'chunk_reader.c',
  'chunk_writer.c',
  'columns.c',
  'epochs.c',
  'history.c',
  'longest_window.c',
  'output_file.c',
  'recorder.c',
)
