# The file that LD_PRELOAD names: see launch/preload.h.
unversion = executable('unversion', 'unversion.c', include_directories: source_root, native: true,
  c_args: '-D_GNU_SOURCE', override_options: ['b_sanitize=none', 'b_coverage=false'])
custom_target('preloaded runtime',
  input: runtime,
  output: 'libftrail.so.0',
  command: [unversion, '@INPUT@', '@OUTPUT@'],
  install: true,
  install_dir: get_option('libdir') / 'ftrail-preload')
run_command('ln', '-sfn', 'src/launch/preload', meson.project_build_root() / 'ftrail-preload', check: true)
