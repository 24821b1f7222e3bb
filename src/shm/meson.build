shared_sources += files(
  'buffer_swap.c',
  'call_counters.c',
  'instance.c',
  'limit_padding.c',
  'mapping.c',
  'max_latency.c',
  'pid_lists.c',
  'registry.c',
  'settings.c',
  'signature.c',
  'span_table.c',
  'untraced.c',
)

tool_sources += files(
  'change.c',
  'collector.c',
  'growth.c',
  'identity.c',
  'live.c',
  'live_buffers.c',
  'live_hists.c',
  'live_instance.c',
  'live_spans.c',
)
