project('ftrail', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'libdir=lib'])

cc = meson.get_compiler('c')
port = 'arch' / host_machine.cpu_family()
if host_machine.system() != 'linux' or not import('fs').is_dir('src' / port)
  error('ftrail runs on Linux, on the CPUs that have a folder in src/arch')
endif
if not cc.has_header('sys/rseq.h')
  error('ftrail needs glibc 2.35 or later')
endif

add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wformat=2',
  '-Wno-format-nonliteral', language: 'c')

zstd = dependency('libzstd')
zlib = dependency('zlib')
fuse = dependency('fuse3')
curses = dependency('ncursesw', include_type: 'system')
tracefs = dependency('libtracefs', version: '>= 1.2', include_type: 'system')
traceevent = dependency('libtraceevent', version: '>= 1.5', include_type: 'system')
tracecmd = dependency('libtracecmd', version: '>= 1.3', include_type: 'system', required: get_option('trace_dat'))
if tracecmd.found()
  add_project_arguments('-DHAVE_LIBTRACECMD', language: 'c')
endif
summary('Reads trace.dat (needs libtracecmd 1.3)', tracecmd.found(), bool_yn: true)
# Only its two demanglers are linked, and their licences allow that in any program.
iberty = cc.find_library('iberty', static: true)
if not cc.has_header('libiberty/demangle.h') and not cc.has_header('demangle.h')
  error('ftrail needs demangle.h, from libiberty or binutils')
endif

elfutils = [dependency('libdw'), dependency('libelf')]
# Nothing links libdebuginfod: it is loaded only to ask a server.
cc.has_header('elfutils/debuginfod.h', required: true)
# Nothing links liblzma: it is mapped for as long as names are being unpacked.
cc.has_header('lzma.h', required: true)
# The runtime maps it and zlib without the dynamic loader, so it has to know where this system keeps them.
foreach name : ['lzma', 'z']
  found = run_command(cc.cmd_array(), '-print-file-name=lib@0@.so'.format(name), check: true).stdout().strip()
  add_project_arguments('-DLIB@0@_DIRECTORY="@1@"'.format(name.to_upper(), import('fs').parent(found)), language: 'c')
endforeach

up_from_libdir = ''
foreach part : get_option('libdir').split('/')
  up_from_libdir += '../'
endforeach

subdir('src')

# These sit at the top of the build directory, where the command looks for the runtime first.
runtime = shared_library('ftrail', runtime_sources,
  version: meson.project_version(),
  include_directories: source_root,
  c_args: runtime_arguments,
  link_args: runtime_link_arguments,
  link_depends: runtime_exports,
  dependencies: iberty,
  gnu_symbol_visibility: 'hidden',
  override_options: ['b_sanitize=none', 'b_coverage=false', 'b_lto=false'],
  install: true)

custom_target('runtime imports',
  input: runtime.extract_all_objects(recursive: false),
  output: 'runtime-imports.checked',
  command: [files('scripts/check_imports.sh'), '@OUTPUT@', files('src/runtime/allowed_imports.txt'), '@INPUT@'],
  build_by_default: true)

custom_target('runtime variables',
  input: runtime.extract_all_objects(recursive: false),
  output: 'runtime-variables.checked',
  command: [files('scripts/check_variables.sh'), '@OUTPUT@', files('src/runtime/core/variables.c'), '@INPUT@'],
  build_by_default: true)

subdir('src/launch/preload')

custom_target('static runtime',
  input: runtime.extract_all_objects(recursive: false),
  output: 'libftrail.a',
  command: [files('scripts/static_library.sh'), '@OUTPUT@', files('src/runtime/static_exports.txt'), '@INPUT@'],
  env: {'CC': ' '.join(cc.cmd_array())},
  install: true,
  install_dir: get_option('libdir'))

# The library keeps only the code that its functions reach, and library/recovery.c sees what that acquires.
control_link_arguments = ['-Wl,--gc-sections', '-Wl,@' + meson.current_source_dir() / 'src/library/wrapped.txt']

control = shared_library('ftrail-control', 'src/library/command_path.c', 'src/library/library.c', 'src/library/recovery.c',
  c_args: '-DCOMMAND_FROM_LIBDIR="@0@"'.format(up_from_libdir + get_option('bindir')),
  version: meson.project_version(),
  link_args: control_link_arguments + ['-Wl,--version-script=' + meson.current_source_dir() / 'src/library/library.map'],
  link_depends: ['src/library/library.map', 'src/library/wrapped.txt'],
  dependencies: tools,
  gnu_symbol_visibility: 'hidden',
  override_options: ['b_lto=false'],
  install: true)

custom_target('static control library',
  input: [control.extract_all_objects(recursive: false), tools_library],
  output: 'libftrail-control.a',
  command: [files('scripts/static_library.sh'), '@OUTPUT@', files('src/library/static_exports.txt'), '@INPUT@',
            control_link_arguments, '-Wl,-u,ftrail_get,-u,ftrail_set,-u,ftrail_last_error'],
  depend_files: 'src/library/wrapped.txt',
  env: {'CC': ' '.join(cc.cmd_array())},
  install: true,
  install_dir: get_option('libdir'))

# 'ftrail doctor --selftest' looks for it beside the runtime. Its names must outlast strip.
executable('ftrail-selftest', 'src/doctor/subject.c',
  include_directories: source_root,
  c_args: patch_site_flag,
  link_with: runtime,
  export_dynamic: true,
  override_options: ['b_sanitize=none', 'b_lto=false'],
  install: true,
  install_rpath: '$ORIGIN',
  install_dir: get_option('libdir'))

# 'ftrail record' looks for it there too. Its work must be the same in any kind of build.
executable('ftrail-calibrate', 'src/record/calibration/subject.c',
  include_directories: source_root,
  c_args: [patch_site_flag, '-O2'],
  export_dynamic: true,
  override_options: ['b_sanitize=none', 'b_lto=false', 'b_coverage=false'],
  install: true,
  install_dir: get_option('libdir'))

ftrail = executable('ftrail', cli_sources,
  c_args: '-DFTRAIL_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [tools, fuse, curses],
  install: true)

install_headers('include/ftrail.h')
install_subdir('include/ftrail', install_dir: get_option('includedir'))

subdir('packaging')
subdir('tests/injection')
subdir('tests/unit')
if get_option('fuzz')
  subdir('tests/fuzz')
endif
