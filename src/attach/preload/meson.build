# The files that LD_PRELOAD names: see select/preload.h. Each folder is named for a value of the loader's $PLATFORM.
preload_directory = get_option('libdir') / 'ftrail-preload'
unversion = executable('unversion', 'unversion.c', include_directories: source_root, native: true,
  c_args: '-D_GNU_SOURCE', override_options: ['b_sanitize=none', 'b_coverage=false'])
subdir('x86_64')
subdir('i686')

# musl's loader takes the name as it stands.
foreach name, target : {'haswell': 'x86_64', 'xeon_phi': 'x86_64', '$PLATFORM': 'x86_64', 'i586': 'i686'}
  run_command('ln', '-sfn', target, meson.current_build_dir() / name, check: true)
  install_symlink(name, pointing_to: target, install_dir: preload_directory)
endforeach
run_command('ln', '-sfn', 'src/attach/preload', meson.project_build_root() / 'ftrail-preload', check: true)
