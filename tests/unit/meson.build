cmocka = dependency('cmocka', required: false)
if cmocka.found()
  executable('parts_test', 'parts_test.c', dependencies: [tools, cmocka])
  executable('columns_test', 'columns_test.c', dependencies: [tools, cmocka])
  executable('events_test', 'events_test.c', dependencies: [tools, cmocka])
  executable('clock_test', 'clock_test.c', dependencies: [tools, cmocka])
  executable('names_test', 'names_test.c', dependencies: [tools, cmocka])
  executable('overhead_test', 'overhead_test.c', 'builder.c', dependencies: [tools, cmocka])
  executable('tree_test', 'tree_test.c', 'builder.c', dependencies: [tools, cmocka])
  executable('significance_test', 'significance_test.c', dependencies: [tools, cmocka])
  executable('proc_test', 'proc_test.c', dependencies: [tools, cmocka])
  executable('fold_test', 'fold_test.c', 'builder.c', dependencies: [tools, cmocka])
  executable('gaps_test', 'gaps_test.c', dependencies: [tools, cmocka])
  executable('text_test', 'text_test.c', 'builder.c', dependencies: [tools, cmocka],
             c_args: '-DKERNEL_SAMPLES="@0@"'.format(meson.project_source_root() / 'tests/fixtures/kernel-6.12'))
  executable('host_test', 'host_test.c', 'builder.c', dependencies: [tools, cmocka],
             c_args: '-DKERNEL_SAMPLES="@0@"'.format(meson.project_source_root() / 'tests/fixtures/kernel-6.12'))
  executable('files_test', 'files_test.c', 'random_recording.c', 'builder.c', dependencies: [tools, cmocka],
             c_args: '-DKERNEL_SAMPLES="@0@"'.format(meson.project_source_root() / 'tests/fixtures/kernel-6.12'))
  executable('quality_test', 'quality_test.c', 'builder.c', dependencies: [tools, cmocka])
  executable('index_test', 'index_test.c', 'simulation.c', 'builder.c', dependencies: [tools, cmocka])
  executable('untimed_test', 'untimed_test.c', 'builder.c', dependencies: [tools, cmocka])
  executable('wall_clock_test', 'wall_clock_test.c', 'builder.c', dependencies: [tools, cmocka])
endif
