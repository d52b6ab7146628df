# shellcheck shell=sh disable=SC2154
# Runs the arguments with a bare environment. Set before this script: program, searched, and temporary if it has no folder yet.
# The output starts with a sign, the working directory and a NUL, so that no program can pose as a refusal.
set -- /usr/bin/env -i "PATH=$searched" LANG=C.UTF-8 ${ssh:+"HOME=$HOME"} ${ssh:+${SSH_AUTH_SOCK:+"SSH_AUTH_SOCK=$SSH_AUTH_SOCK"}} "$program" "$@"
[ -n "$temporary" ] || { printf '+%s\0' "$PWD"; exec "$@"; }
{ temporary=$(mktemp -d) && cd "$temporary"; } || refuse server_refused "no temporary folder could be made. Nothing ran."
trap 'cd /; rm -rf "$temporary"' EXIT
# The program gets a moment to tidy up, but the folder must go before the SIGKILL that would end this shell too.
trap 'while kill -0 $! 2>/dev/null && [ $slept -lt 200 ]; do nap 10; done; exit 143' TERM HUP PIPE
printf '~%s\0' "$temporary"
# In the background, or the trap would wait for it.
(trap - INT QUIT; exec "$@") &
wait $!
