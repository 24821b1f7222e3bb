foreach target : ['trail_fuzz', 'elf_fuzz', 'event_fuzz', 'hist_fuzz', 'text_fuzz', 'live_fuzz', 'index_fuzz', 'span_fuzz', 'usdt_fuzz']
  executable(target, target + '.c', dependencies: tools, link_args: '-fsanitize=fuzzer')
endforeach
