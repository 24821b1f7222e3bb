#compdef ftrail
# 'ftrail --complete' knows the candidates. Where it has none, a file's name is completed.

local -a candidates
candidates=(${(f)"$(${words[1]} --complete $((CURRENT - 2)) "${(@Q)words[2,-1]}" 2>/dev/null)"})
if (($#candidates)); then
    compadd -S '' -- ${(M)candidates:#*/}
    compadd -- ${candidates:#*/}
else
    _files
fi
