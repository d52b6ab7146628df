# shellcheck shell=sh disable=SC2012,SC2154
# Ends a command's processes: those of its session, those that write to its pipes, and all their descendants.
# Arguments: the pid, session and start time of its shell, the boot id, and the inodes of its output pipes.
# Set before this script: ended_ago, the seconds since that shell exited, or empty.
known=" $1:$3 " shell=$1 session=$2 started=$3 pipes="pipe:\[(${5:-none}|${6:-none})\]"
read -r boot </proc/sys/kernel/random/boot_id && command -v awk >/dev/null || exit 103
[ "$boot" = "$4" ] || exit 100
# A session's id cannot be reused while its leader lives, so what started in it before the leader's end is the job's.
read -r now _ </proc/uptime
ended=0
[ -z "$ended_ago" ] || [ "$1" != "$session" ] || ended=$(((${now%.*} + 1 - ended_ago) * 100))

# Ids are reused, so a session counts only while it has a process that is known by its start time or its pipe.
scan() {
    { ls -l /proc/[0-9]*/fd/[12]; cat /proc/[0-9]*/stat; } 2>/dev/null | {
        KNOWN=$known PIPES=$pipes awk -v shell="$shell" -v session="$session" -v started="$started" -v ended="$ended" '
            $1 ~ /^l/ && $NF ~ "^" ENVIRON["PIPES"] "$" { split($(NF - 2), path, "/"); writes[path[3]] }
            $1 ~ /^[0-9]+$/ {
                p = $1
                if ($2 == "(longarm-job)") supervisor[p]
                sub(/.*\) /, "")
                if ($1 != "Z") { parent[p] = $2; sid[p] = $4; start[p] = $20 }
            }
            END {
                proven = index(ENVIRON["KNOWN"], " session ")
                if (!(session in start)) for (p in start) if (sid[p] == session && start[p] + 0 <= ended) proven = 1
                for (p in start) if (p in writes || index(ENVIRON["KNOWN"], " " p ":" start[p] " ")) {
                    ours[p]
                    if (sid[p] == session) proven = 1
                }
                # Dropbear runs all the commands of a login in one session, so older branches are left alone.
                # So are the supervisors of background jobs, which share it where there is no setsid.
                # Start times count hundredths of a second, so the pid settles a tie.
                for (p in start) if (start[p] + 0 > started || start[p] + 0 == started && p + 0 >= shell) later[p]
                for (p in later) if (proven && sid[p] == session && sid[parent[p]] != session && !(p in supervisor)) ours[p]
                do {
                    more = 0
                    for (p in start) if (!(p in ours) && parent[p] in ours) { ours[p]; more = 1 }
                } while (more)
                # Parents first, or a shell whose child died before it would go on to its next command.
                do {
                    more = 0
                    for (p in ours) if (!(p in said) && (!(parent[p] in ours) || parent[p] in said)) {
                        printf " %s:%s %s", p, start[p], sid[p] == session ? "session " : ""
                        said[p]; more = 1
                    }
                } while (more)
            }'
    }
}
send() {
    for process in $known; do [ "$process" = session ] || kill -s "$1" "${process%:*}" 2>/dev/null; done
}

status=100
while known=$(scan) || exit 103; [ -n "$known" ]; do
    read -r now _ </proc/uptime
    now=${now%.*}
    if [ $status = 100 ]; then
        status=0 began=$now
        # Held still meanwhile, or one that saw another die would go on. Not on Dropbear, where the kernel would then hang up
        # on the neighbours in its process group.
        [ "$1" != "$session" ] || send STOP
        send TERM
        send CONT
    elif [ $((now - began)) -gt 7 ]; then
        exit 102
    elif [ $((now - began)) -gt 3 ]; then
        status=101
        send KILL
    fi
    sleep 0.0$((now == began ? 1 : 5)) 2>/dev/null || sleep 1
done
exit $status
