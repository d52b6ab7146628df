# shellcheck shell=sh disable=SC2086,SC2016
# Gives this shell the variables of an interactive login, which runs beside it with no input, so that its greetings and
# prompts stay out of the command's way. A start-up file that never comes back from an interactive shell, as with
# `exec tmux`, gets a login that is not interactive. The last try is for tcsh, and for a file that ends in `exec zsh`.
for longarm in '-l -i' -l typed; do
    # sed ends at the last mark, though a daemon that the login started may hold the pipe. BusyBox's reads ahead.
    longarm=$(IFS=' '; set -- 'exec /bin/sh -c "echo; echo longarm-begins; unset PWD OLDPWD SHLVL _; export -p"'; {
        case $longarm in typed) command printf '%s\n' "$1" | "${SHELL:-/bin/sh}" -l ;; *) "${SHELL:-/bin/sh}" $longarm -c "$1" ;; esac || :
        command printf '\nlongarm-ends\n\n\n'
    } </dev/null 2>/dev/null | command -p sed -n '/^longarm-ends$/q; /^longarm-begins$/,$p') || :
    [ -z "$longarm" ] || break
done
[ -n "$longarm" ] || { command echo "login_shell: the login of ${SHELL:-/bin/sh} ends or loses its output in its start-up files, so the command did not run." >&2; exit 126; }
command eval "${longarm#longarm-begins}" 2>/dev/null || :
unset longarm
