# shellcheck shell=sh disable=SC2086,SC3013
# Defines the questions about a command's shell. Arguments: its pid, session and start time, and the boot id.
# It starts no process, so it works on a server that can start no more.
pid=$1 started=$3 its_boot=$4
read -r boot </proc/sys/kernel/random/boot_id || exit

# Also sets its state.
is_alive() {
    [ "$boot" = "$its_boot" ] && read -r stat 2>/dev/null </proc/$pid/stat || return
    set -- ${stat##*)}
    state=$1
    [ "$state" != Z ] && [ "${20}" = "$started" ]
}

# The launcher holds this file open until just before it starts the command.
is_waiting() {
    is_alive && [ /proc/$pid/fd/7 -ef /proc/$pid/statm ]
}

kill_if_unstarted() {
    if [ "$boot" != "$its_boot" ]; then
        # A container may get a new boot id at each start, and yet show its host's uptime. Its first process is as old as it.
        read -r uptime _ </proc/uptime && read -r stat </proc/1/stat || return
        set -- ${stat##*)}
        echo "rebooted $((${uptime%.*} - ${20} / 100 - 1))"
        return
    fi
    # Held still, or the command could arrive between the look and the kill.
    is_waiting && kill -s STOP $pid || return
    tries=0
    while is_alive && [ "$state" != T ] && [ $((tries += 1)) -lt 20000 ]; do :; done
    if is_waiting && [ "$state" = T ] && kill -s KILL $pid; then echo killed; else kill -s CONT $pid; fi
}
