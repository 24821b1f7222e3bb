shared_sources += files(
  'branch_analysis.c',
  'cache/analysis_cache.c',
  'cache/folder.c',
  'code_facts.c',
  'debug/debug_file.c',
  'debug/xz.c',
  'departures.c',
  'elf_file.c',
  'entry_windows.c',
  'exit_windows.c',
  'frame_rules.c',
  'functions.c',
  'hops.c',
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
