shared_sources += files(
  'branch_analysis.c',
  'debug_file.c',
  'demangle.c',
  'elf_file.c',
  'frame_rules.c',
  'functions.c',
  'library_calls.c',
  'name_match.c',
  'names.c',
  'private_library.c',
  'refusal.c',
  'short_names.c',
  'xz.c',
)

tool_sources += files(
  'dwarf_file.c',
)
