" Both regular expression engines, exceptions, undo, a filter command, and collections.
for engine in [1, 2]
    let &regexpengine = engine
    silent %substitute/\v(\d)\1/\=submatch(1) * engine/g
    silent global/7/normal! wyeA <C-R>"
endfor
silent %!sort -r
let caught = 0
for i in range(200)
    try
        call sort([2, 1], {a, b -> execute('throw i')})
    catch
        let caught += v:exception
    endtry
endfor
call append(0, [caught, sha256(join(getline(1, '$')))])
1,20print
cquit
