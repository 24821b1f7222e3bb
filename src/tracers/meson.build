tool_sources += files('tracer.c')

fs = import('fs')
foreach line : fs.read('list.h').split('\n')
  if line.startswith('ROW(')
    source = line.split('(')[1].split(')')[0] + '.c'
    if fs.exists(source)
      tool_sources += files(source)
    endif
  endif
endforeach
