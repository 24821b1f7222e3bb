shared_sources += files(
  'trace_buffer.c',
)

tool_sources += files(
  'ring_reader.c',
)
