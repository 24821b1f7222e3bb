shared_sources += files(
  'branch_analysis.c',
  'cache/analysis_cache.c',
  'cache/folder.c',
  'debug/debug_file.c',
  'debug/xz.c',
  'elf_file.c',
  'frame_rules.c',
  'functions.c',
  'library_calls.c',
  'names/demangle.c',
  'names/name_match.c',
  'names/names.c',
  'names/short_names.c',
  'private_library.c',
  'refusal.c',
)

tool_sources += files(
  'cache/make_folder.c',
  'debug/dwarf_file.c',
)
