project('outside', 'c')

executable('shared', '../fixtures/api-0.1.c',
  dependencies: [dependency('ftrail', version: '>= 0.1'), dependency('ftrail-control')])
executable('static', '../fixtures/api-0.1.c',
  dependencies: [dependency('ftrail-static'), dependency('ftrail-control')])
