\ Gforth copies pieces of its own machine code to make words, and turns faults into exceptions.
: fib ( n -- n ) dup 2 < if exit then dup 1- recurse swap 2 - recurse + ;
: bad-address ( -- ) 0 @ drop ;
: by-zero ( -- ) 1 0 / drop ;
: sines ( -- r ) 0e 2000 0 do i s>d d>f fsin f+ loop ;
: heap ( -- ) 500 0 do i 1+ allocate throw free throw loop ;
: compiled ( -- n ) s" marker forget-it : squares 0 100 0 do i i * + loop ; squares forget-it" evaluate ;
: round ( -- )
    22 fib . ['] bad-address catch . ['] by-zero catch . sines f. heap compiled . s" exit 7" system $? . cr
    ." done" cr stdout flush-file throw ;
: rounds ( -- ) begin pad 80 stdin read-line throw nip while round repeat 3 (bye) ;
rounds
