# What is installed besides the programs and the libraries. Its paths are relative, so the tree can be moved.
values = {
  'VERSION': meson.project_version(),
  'INCLUDE_FROM_LIBDIR': up_from_libdir + get_option('includedir'),
  'CONTROL_LIBRARIES': (tracecmd.found() ? '-ltracecmd ' : '') + '-ltracefs -ltraceevent -ldw -lelf -lzstd -lz -pthread',
}

foreach package : ['ftrail', 'ftrail-static', 'ftrail-control']
  configure_file(input: package + '.pc.in', output: '@BASENAME@', configuration: values,
    install_dir: get_option('libdir') / 'pkgconfig')
endforeach

foreach file : ['ftrail-config', 'ftrail-config-version']
  configure_file(input: file + '.cmake.in', output: '@BASENAME@', configuration: values, format: 'cmake@',
    install_dir: get_option('libdir') / 'cmake/ftrail')
endforeach

install_data('completion.bash', rename: 'ftrail', install_dir: get_option('datadir') / 'bash-completion/completions')
# Debian's zsh looks in the first for its packages, and in the second under /usr/local.
install_data('completion.zsh', rename: '_ftrail',
  install_dir: get_option('datadir') / 'zsh' / (get_option('prefix') == '/usr' ? 'vendor-completions' : 'site-functions'))

custom_target('man pages',
  input: ftrail,
  output: 'man',
  command: [files('manual.sh'), '@INPUT@', '@OUTPUT@'],
  depend_files: files('manual.awk'),
  install: true,
  install_dir: get_option('datadir'))

install_data('../README.md', '../LICENSE', install_dir: get_option('datadir') / 'doc/ftrail')
install_subdir('../docs', install_dir: get_option('datadir') / 'doc/ftrail')
install_subdir('../examples', install_dir: get_option('datadir') / 'doc/ftrail')
