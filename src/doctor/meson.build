# subject.c is a program of its own, which the top meson.build builds.
cli_sources += files(
  'abilities.c',
  'selftest.c',
)
