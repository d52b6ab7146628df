# shellcheck shell=sh disable=SC2086,SC2016,SC2046
# Runs one Longarm background job, and keeps its output and exit status in the directory of this file.
# The command comes on standard input, and its own input on descriptor 5. $1 is the shell to run it with.
dir=${0%/*}

# Prints the pid, session, start time and boot id of this process.
identity() {
    read -r stat </proc/$$/stat
    read -r boot </proc/sys/kernel/random/boot_id
    set -- ${stat##*)}
    printf '%s ' $$ "$4" "${20}" "$boot"
}

if [ "$1" = job ]; then
    pipes=$(readlink /proc/$$/fd/1 && readlink /proc/$$/fd/2)
    process=$(identity)$(echo $pipes | tr -cd '0-9 ')
    # Only if the file is new: otherwise Longarm has forbidden the start, and said that nothing ran.
    set -C
    echo "$process" >"$dir/process" || exit
    umask "$2"
    shell=${3%% *}
    exec $3 -c 'eval "$(cat <&4 || echo exit 126)" 4<&-' "${shell##*/}"
fi

# Keeps the last two pieces of a stream, of about 4 MiB each. A piece's name is 10^15 plus its place in the stream.
spool() {
    piece=1000000000000000 older=none size=0
    # With bs, dd passes on whatever has come without waiting for more. That of uutils does so only when it ends.
    case $(dd --version 2>&1 </dev/null) in *uutils*) reads=1 ;; *) reads=16 ;; esac
    while true; do
        # Without notrunc, that of uutils empties its output first.
        dd bs=65536 count=$reads conv=notrunc >>"$dir/$1.$piece" || { rm -f "$dir/whole"; break; }
        before=$size size=$(wc -c <"$dir/$1.$piece")
        [ "$size" -gt "$before" ] || break
        [ "$size" -ge 4194304 ] || continue
        rm -f "$dir/$1.$older"
        older=$piece piece=$((piece + size)) size=0
    done
    # A full disk costs the output, and not the job.
    exec cat
}

mask=$(umask)
umask 077
read -r began _ </proc/uptime
began=${began%.*}${began#*.}
# A launch may be sent twice, and only the first supervisor goes on.
set -C
echo "$(identity)$began" >"$dir/supervisor" || exit
set +C
{
    # Only the job may have the pipes as its standard streams, since that is how cancelling finds its processes.
    exec 3>&1 >/dev/null
    {
        exec 6>&1 >/dev/null
        # In a session of its own, so that neither cancelling it nor its own `kill 0` reaches this script.
        (exec $(command -v setsid) sh "$0" job "$mask" "$1" 4<&0 <&5 >&6 2>&3 3>&- 5<&- 6>&-)
        status=$?
        read -r now _ </proc/uptime
        # In a name, since an empty file needs no room on the disk.
        true >"$dir/exit.$status.$((${now%.*}${now#*.} - began))"
    } | spool out 3>&-
} | spool err
