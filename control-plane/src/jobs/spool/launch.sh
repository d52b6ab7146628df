# shellcheck shell=sh disable=SC2086,SC2154,SC3044,SC2012,SC2015,SC2045
# Starts a background job, unless an earlier run of this script has. Set before this script: command (a line of shell),
# supervisor (the text of that script), and what folder.sh sets. The customer's variables and functions are on descriptor 8.
# The command reaches its shell through a pipe, so it is in no file and no process list.
[ -r /proc/self/stat ] || refuse server_refused "background jobs need Linux, so nothing ran. Run it without background."
launched=false problem='the job could not be started, so nothing ran.'
# Also if the shell gives up, as it does when it cannot start a process.
refuse_unless_started() {
    if { $launched || [ -e "$dir/supervisor" ]; }; then forbid || return; fi
    refuse server_refused "$problem"
}
trap refuse_unless_started EXIT
said=$( (umask 077 && mkdir -p "$dir" && printf %s "$supervisor" >"$dir/supervise.$$" && true >"$dir/whole") 2>&1) || {
    problem="the job's output has no place on the server, so nothing ran. Run it without background. The server said: $said"
    [ -e "$dir/supervisor" ] || rm -rf "$dir"
    exit 1
}
# A new shell, so that $$ names the job.
shell=/bin/sh
[ -z "$BASH_VERSION" ] || shell="$BASH --norc"
exec 5<&0
launched=true
(
    # Without a session of its own, the job must survive the end of this one, and cancel.sh must know it by name.
    setsid=$(command -v setsid) || { trap '' HUP; printf longarm-job >/proc/self/comm; }
    { echo 'unset LC_ALL'; cat <&8; printf %s "$command"; } | $setsid sh "$dir/supervise.$$" "$shell" 8<&-
) >/dev/null 2>&1 &
exec 5<&-

# Of the jobs that have ended, the latest 50 are kept, for 7 days. The youngest stay too, since a launch that was never
# confirmed is taken not to have run if it has no folder.
ended=0 young=unknown old=$(find "$spool" -mindepth 1 -maxdepth 1 -mtime +6 2>/dev/null)
for job in $(ls -t "$spool"); do
    [ "$job" != "$id" ] && read -r pid _ 2>/dev/null <"$spool/$job/supervisor" && [ ! -d "/proc/$pid" ] || continue
    ended=$((ended + 1))
    case $old in *"$job"*) ;; *) [ $ended -gt 50 ] || continue ;; esac
    [ "$young" != unknown ] || young=$(find "$spool" -mindepth 1 -maxdepth 1 -mmin -5 2>/dev/null) || break
    case $young in *"$job"*) ;; *) rm -rf "${spool:?}/$job" ;; esac
done
until [ -s "$dir/process" ] || [ -e "$dir/forbidden" ] || [ $slept -gt 1000 ]; do nap 01; done
