tool_sources += files(
  'capture.c',
  'epochs.c',
  'history.c',
  'latency_window.c',
)
