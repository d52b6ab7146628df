# shellcheck shell=sh disable=SC2154,SC2086,SC3028,SC3045,SC2046
# Prints a file's size and the offset of a part, and then that part.
# Set before this script: path, line, offset (negative counts from the end), and most.
require_readable
# bash reads a short file that has no NUL without starting a program. A failure is printed, ahead of the answer.
if [ "$line $offset" = "1 0" ] && [ "${BASH_VERSINFO:-0}" -ge 5 ]; then
    text=
    IFS= read -r -d '' -n $((most < 16384 ? most - 1 : 16384)) text 2>&1 <"$path"
    [ $? != 1 ] || { printf '%s 0\n%s' ${#text} "$text"; exit; }
fi
# Not every server has stat.
set -f
set -- $(ls -Lldn "$path")
size=$5
# Files in /proc give no size.
[ $size -gt 0 ] || size=$(head -c 67108864 <"$path" | wc -c)
[ $line = 1 ] || offset=$(head -n $((line - 1)) <"$path" | wc -c)
[ $offset -ge 0 ] || offset=$((size + offset > 0 ? size + offset : 0))
echo $size $offset
[ $offset -gt 0 ] || exec head -c $most <"$path"
[ $offset -lt $size ] || exit 0
# dd only seeks. BusyBox's tail cannot, past 4 GiB.
{ dd bs=1 skip=$offset count=0 && exec head -c $most; } <"$path"
