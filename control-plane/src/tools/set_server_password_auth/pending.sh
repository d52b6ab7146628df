# shellcheck shell=sh disable=SC2154,SC2086,SC2034
# Where a change waits for its confirmation, and the two ways in which that ends. Whoever first renames the directory
# decides. Set before this script: name (of this change), and what sshd.sh sets.
pending=/etc/ssh/longarm-pending
undo() {
    [ ! -e "$pending/$name" ] || sh "$pending/undo" || [ ! -e "$pending-$name/old" ] ||
        refuse server_refused "It could not be rolled back, since the file has changed again or cannot be replaced; the old one is $pending-$name/old"
}
# Set before this is called: enabled, and sshd_said (the ways to log in that this connection was offered).
confirm() {
    case "$enabled $sshd_said " in false*' password '* | false*' keyboard-interactive '*)
        undo
        refuse server_refused "after the change, sshd still offered these ways to log in: $sshd_said. So it has been rolled back. Look for a Match block, or an option on sshd's command line."
    esac
    if [ ! -e "$pending/$name" ] || ! mv "$pending" "$pending-$name"; then
        refuse server_refused "a new login came too late, and the server has rolled the change back."
    fi
    rm -rf "$pending-$name"
    settings=$(effective)
    case " ${sshd_said:-password} " in *' password '* | *' keyboard-interactive '*) ! takes_a_password || { echo yes; return; } ;; esac
    # A Match block may turn passwords off for Longarm's address alone.
    strangers=$(connection=$any_connection effective)
    [ "$strangers" != "$settings" ] && settings=$strangers && takes_a_password && echo yes || echo no
}
