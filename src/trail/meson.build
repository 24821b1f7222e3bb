shared_sources += files(
  'bank.c',
  'firing.c',
  'instance.c',
  'limit_padding.c',
  'longest.c',
  'mapping.c',
  'members.c',
  'settings.c',
  'steady_clock.c',
  'untraced.c',
  'x86_64/continuation.S',
)

tool_sources += files(
  'change.c',
  'clock.c',
  'feed.c',
  'growth.c',
  'identity.c',
  'live.c',
  'live_banks.c',
  'live_instance.c',
  'ring_reader.c',
)
