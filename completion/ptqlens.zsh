#compdef ptqlens
# Completion for ptqlens(1). The program lists the words that fit; status 3 says that paths do too.

local output result=1
local -a typed=("${(@Q)words[1,CURRENT-1]}" "${(Q)PREFIX}")
typed=("${(@)typed/#\~\//$HOME/}")
output=$("$typed[1]" __complete "${(@)typed[2,-1]}" 2>/dev/null) || { _files && result=0 }
compadd -- ${(f)output} && result=0
return result
