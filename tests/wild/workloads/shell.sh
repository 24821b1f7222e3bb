# shellcheck shell=bash
# For bash and zsh: errors that leave by longjmp, traps, subshells, pipelines and background jobs.
trap 'echo signal' USR1

fib() {
    if (($1 < 2)); then total=$((total + $1)); else fib $(($1 - 1)) && fib $(($1 - 2)); fi
}

while read -r _; do
    total=0
    fib 11
    (eval 'echo $((1 / 0))') 2>/dev/null
    echo "$total $?"
    (: "${missing?}") 2>/dev/null
    echo "$? $(for i in {1..200}; do [[ $i =~ 7$ ]] && echo "${i//7/x}"; done | cksum)"
    kill -USR1 $$
    (exit 7) &
    wait $!
    echo $?
    echo 'done'
done
exit 3
