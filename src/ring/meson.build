shared_sources += files(
  'ring_reader.c',
  'trace_buffer.c',
)

tool_sources += files(
  'append.c',
  'ring_copy.c',
)
