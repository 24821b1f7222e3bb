custom_target('preloaded runtime',
  input: runtime,
  output: 'libftrail.so.0',
  command: [unversion, '@INPUT@', '@OUTPUT@'],
  install: true,
  install_dir: preload_directory / 'x86_64')
