shared_sources += files(
  'trace_buffer.c',
)

tool_sources += files(
  'append.c',
  'ring_copy.c',
  'ring_reader.c',
)
