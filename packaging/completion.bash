# shellcheck shell=bash
# 'ftrail --complete' knows the candidates. Where it has none, bash completes a file's name.

_ftrail() {
    # Bash would split a word such as shop:order at the colon.
    local line=${COMP_LINE:0:COMP_POINT} before after
    read -ra before <<<"$line"
    read -ra after <<<"${COMP_LINE:COMP_POINT}"
    [[ $line != *[[:space:]] ]] || before+=("")
    local word=${before[-1]} candidate
    local done=${word%"${word##*[:=]}"}
    COMPREPLY=()
    while read -r candidate; do
        printf -v candidate %q "${candidate#"$done"}"
        COMPREPLY+=("${candidate//\\,/,}")
    done < <("$1" --complete $((${#before[@]} - 2)) "${before[@]:1}" "${after[@]}" 2>/dev/null)
    [[ ${COMPREPLY[*]} != */ ]] || compopt -o nospace 2>/dev/null
}

complete -o default -F _ftrail ftrail
