# shellcheck shell=sh disable=SC2154,SC2086,SC3028,SC3045,SC2046
# Prints a file's size and the offset and greatest length of a part, then that part, and then the mark.
# Set before this script: path, line, offset (negative counts from the end), most and mark.
require_readable
# bash reads a short file that has no NUL without starting a program. A failure is printed, ahead of the answer.
if [ "$line $offset" = "1 0" ] && [ "${BASH_VERSINFO:-0}" -ge 5 ]; then
    text=
    IFS= read -r -d '' -n $((most < 16384 ? most - 1 : 16384)) text 2>&1 <"$path"
    [ $? != 1 ] || { printf '%s 0 %s\n%s%s' ${#text} ${#text} "$text" $mark; exit; }
fi
# Not every server has stat.
set -f
set -- $(ls -Lldn "$path")
size=$5 listed=$5
# Files in /proc give no size.
[ $size -gt 0 ] || size=$(head -c 67108864 <"$path" | wc -c)
[ $line = 1 ] || offset=$(head -n $((line - 1)) <"$path" | wc -c)
[ $offset -ge 0 ] || offset=$((size + offset > 0 ? size + offset : 0))
[ $listed = 0 ] || most=$((size - offset > most ? most : size > offset ? size - offset : 0))
echo $size $offset $most
# dd only seeks. BusyBox's tail cannot, past 4 GiB.
[ $most = 0 ] || { { [ $offset = 0 ] || dd bs=1 skip=$offset count=0; } && head -c $most; } <"$path" || fail "cannot be read."
printf %s $mark
