# shellcheck shell=sh disable=SC2154,SC2012
# Gives each of a command's output pipes a reader that outlives the SSH connection.
# Set before this script: pid (the command's shell), and pipes (their inodes, if the kernel told them).
trap '' HUP
cd / || exit
[ -n "$pipes" ] || pipes=$(for fd in 1 2; do readlink "/proc/$pid/fd/$fd"; done | sed -n 's/^pipe:\[\(.*\)\]$/\1/p')
for pipe in $pipes; do
    ends=$(ls -l "/proc/$pid/fd/"* /proc/[0-9]*/fd/[12] 2>/dev/null | sed -n "s|.* \(/proc/[^ ]*\) -> pipe:\[$pipe\]\$|\1|p")
    for end in $ends; do
        # The descriptor may have changed since it was listed, and reading any other pipe would steal data.
        { [ "$(readlink /proc/self/fd/3)" = "pipe:[$pipe]" ] && { cat <&3 >/dev/null 2>&1 & }; } 3<"$end" && break
    done
done
