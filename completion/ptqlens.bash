# shellcheck shell=bash
# Completion for ptqlens(1). The program lists the words that fit; status 3 says that paths do too.

_ptqlens() {
    local words output line=${COMP_LINE:0:COMP_POINT}
    # COMP_WORDS is also split at = and :, which schemes hold.
    read -r -a words <<<"$line"
    [[ $line != *[[:space:]] ]] || words+=("")
    words=("${words[@]/#\~\//$HOME/}")
    COMPREPLY=()
    if ! output=$("${words[0]}" __complete "${words[@]:1}" 2>/dev/null); then
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -f -- "$2")
    fi
    local candidate typed=${words[-1]%"$2"}
    while read -r candidate; do
        [ -z "$candidate" ] || COMPREPLY+=("${candidate#"$typed"}")
    done <<<"$output"
}
complete -F _ptqlens ptqlens
