# shellcheck shell=sh disable=SC2059,SC2034,SC2086,SC2154
# Finds the SSH server among this shell's ancestors. Sets kind (openssh, dropbear or unknown), listener (its pid, unless
# each connection has its own sshd), sshd (its command line) and user (who logged in).
user=${SUDO_USER:-$(id -un)} kind=unknown listener='' sshd=sshd pid=$$
while [ $pid -gt 0 ] && read -r stat 2>/dev/null </proc/$pid/stat; do
    case $stat in
        *'(dropbear'*) kind=dropbear && break ;;
        *'(sshd'*)
            kind=openssh title=$(tr '\0' ' ' </proc/$pid/cmdline)
            title=${title#sshd: }
            case $title in /*) listener=$pid sshd=${title%% \[listener*} && break ;; esac
            ;;
    esac
    # sudo drops the variable, but has it itself.
    [ -n "$SSH_CONNECTION" ] || SSH_CONNECTION=$(tr '\0' '\n' 2>/dev/null </proc/$pid/environ | sed -n 's/^SSH_CONNECTION=//p')
    set -- ${stat##*)}
    pid=$2
done

# Connections as sshd's -C spells them: this one, and one from an address that no Match block is likely to name.
set -- $SSH_CONNECTION
door="laddr=${3:-192.0.2.2},lport=${4:-22}"
this_connection="host=${1:-host.invalid},addr=${1:-192.0.2.1},$door"
any_connection="host=host.invalid,addr=192.0.2.1,$door"
connection=$this_connection

# The settings that sshd would apply to this user on $connection. Arguments go to sshd.
effective() {
    $sshd "$@" -T -C "user=$user,$connection"
}
# Sets configs to the files that sshd reads, and includes to the patterns that name them, one a line. Only sshd knows all
# the ways to spell an Include.
list_configs() {
    # It spells bytes that are not ASCII in octal.
    trace=$(printf "$(effective -dd 2>&1 >/dev/null | tr -d '\r' | sed -n '/: filename \|: new include /{ s/%/%%/g; p; }')")
    configs=$(printf '%s\n' "$trace" | sed -n 's/^debug2: load_server_config: filename //p')
    includes=$(printf '%s\n' "$trace" | sed -n 's/^debug2: .* line [0-9]*: new include //p')
    while IFS= read -r file; do
        [ -e "${file:-/}" ] || refuse server_refused "sshd reads $file, which cannot be found under that name. Nothing was changed."
    done <<EOT
$configs
EOT
}
# Runs awk on those files. It finds each line in raw, and in $0 in lower case, with no quotes, and spaces for equals signs.
awk_configs() {
    printf '%s\n' "$configs" | while IFS= read -r file; do
        [ ! -f "$file" ] || awk '{ sub(/\r$/, ""); raw = $0; gsub(/["\047]/, ""); gsub(/=/, " "); $0 = tolower($0) } '"$1" "$file"
    done
}
# Prints one of those, from $settings. Later versions spell the names in mixed case.
setting() {
    printf '%s\n' "$settings" | sed -n "s/^$1 //Ip"
}
takes_a_password() {
    methods=" $(setting authenticationmethods) "
    case $methods in '  ' | ' any ') methods=' password keyboard-interactive ' ;; esac
    # Without PAM, keyboard-interactive has nothing to ask for.
    case $(setting passwordauthentication)$methods in yes*' password '*) ;; *)
        case $(setting kbdinteractiveauthentication)$(setting usepam)$methods in
            yesyes*' keyboard-interactive '* | yesyes*' keyboard-interactive:pam '*) ;;
            *) return 1 ;;
        esac ;;
    esac
    ! grep -qs "^$user:[*!:]" /etc/shadow || return
    [ "$user" != root ] || [ "$(setting permitrootlogin)" = yes ]
}
