# shellcheck shell=sh disable=SC2154,SC2086,SC2015,SC2094
# Waits for a background job's end, a text or a time, and prints its state and a page of each stream.
# Set before this script: out_from, err_from, page and tail (in bytes), chars, from_end, centiseconds, text, plain, divider, what
# folder.sh sets, and forbid_after: the least uptime at which a job with no trace is forbidden, or empty. A reboot may lose traces.
if [ -n "$forbid_after" ] && [ ! -e "$dir/process" ] && read -r now _ </proc/uptime && [ ${now%.*} -gt $forbid_after ]; then
    (umask 077 && mkdir -p "$dir" && forbid)
fi
[ ! -e "$dir/forbidden" ] || { echo forbidden; exit; }
cd "$dir" 2>/dev/null && [ -e process ] && read -r pid _ started boot began <supervisor || { echo missing; exit; }
read -r this_boot </proc/sys/kernel/random/boot_id

is_alive() {
    [ "$boot" = "$this_boot" ] && read -r stat 2>/dev/null <"/proc/$pid/stat" || return
    set -- ${stat##*)}
    [ "$1" != Z ] && [ "${20}" = "$started" ]
}
tick() {
    read -r now _ </proc/uptime
    now=${now%.*}${now#*.}
}
# Sets the places at which a stream's two pieces start, and its total.
measure() {
    base=1000000000000000 older=0 newer=0 total=0
    set -- "$1".1*
    [ -e "$1" ] || return 0
    older=$((${1#*.} - base))
    shift $(($# - 1))
    newer=$((${1#*.} - base))
    total=$((newer + $(wc -c <"$1" || echo 0)))
}
# Prints the measured stream from a place that it still holds.
from() {
    if [ $2 -lt $newer ]; then
        tail -c +$(($2 - older + 1)) "$1.$((base + older))" && cat "$1.$((base + newer))"
    else
        tail -c +$(($2 - newer + 1)) "$1.$((base + newer))"
    fi 2>/dev/null
}
has_text() {
    if $plain; then sed "s/$(printf '\033')\[[0-?]*[@-~]//g" | grep -aqF -- "$text"; else grep -aqF -- "$text"; fi
}
# Leaves in $searched the place from which the next search starts.
search() {
    measure "$1"
    # Colour codes may stand inside the text.
    searched=$((total - ${#text} - 200 > $2 ? total - ${#text} - 200 : $2))
    [ $total -gt $2 ] && from "$1" $(($2 > older ? $2 : older)) | has_text
}
show() {
    measure "$1"
    wanted=$(($2 < total ? $2 : total))
    ! $from_end || wanted=$((total - page > wanted ? total - page : wanted))
    start=$((wanted > older ? wanted : older))
    echo "$start $total $((start - wanted))"
    [ $page = 0 ] || [ $start = $total ] || from "$1" $start | head -c $((total - start < page ? total - start : page))
    printf %s "$divider"
    [ $page = 0 ] || [ $((total - start)) -le $chars ] || from "$1" $((total - tail > older ? total - tail : older)) | head -c $tail
    printf %s "$divider"
}

tick
deadline=$((now + centiseconds)) next_search=0 matched=false out_searched=$out_from err_searched=$err_from
while true; do
    state=gone
    ! is_alive || state=alive
    if [ -n "$text" ] && { [ $state = gone ] || [ $now -ge $next_search ] || [ $now -ge $deadline ]; }; then
        search out $out_searched || { out_searched=$searched && search err $err_searched; } && matched=true
        err_searched=$searched next_search=$((now + 20))
    fi
    [ $state = alive ] && ! $matched && [ $now -lt $deadline ] || break
    # Many jobs end at once.
    nap 0$((now - began < 10 ? 1 : 4))
    tick
done

status=- lasted=$((now > began ? now - began : 0)) whole=false
[ "$boot" = "$this_boot" ] || lasted=0
for name in exit.*.*; do [ ! -e "$name" ] || lasted=${name##*.} name=${name%.*} status=${name#*.}; done
[ ! -e whole ] || whole=true
read -r process 2>/dev/null <process
echo "$state $status $lasted $matched $whole $process"
show out $out_from
show err $err_from
