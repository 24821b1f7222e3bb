# An empty library, so it needs no 32-bit libc.
custom_target('preloaded 32-bit library',
  output: 'libftrail.so.0',
  command: [cc.cmd_array(), '-m32', '-shared', '-nostdlib', '-Wl,-z,noexecstack', '-x', 'c', '/dev/null', '-o', '@OUTPUT@'],
  install: true,
  install_dir: preload_directory / 'i686')
