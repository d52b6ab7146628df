# shellcheck shell=sh disable=SC2034,SC2154,SC2086,SC2016,SC2013,SC2015
# Puts a block at the top of sshd's configuration, where it wins over drop-ins, and reloads. A watchdog undoes that unless
# it is confirmed. Set before this script: enabled, seconds, and what sshd.sh and pending.sh set.
[ -O / ] || refuse server_refused "this needs root, so nothing was changed. Set sudo on the server in Longarm."
[ $kind = openssh ] || refuse server_refused "this works only with OpenSSH on Linux, so nothing was changed."
config=/etc/ssh/sshd_config before=''
for word in $sshd; do
    case $before$word in -f/*) config=/${word#*/} ;; esac
    [ $word = -f ] && before=-f || before=''
done
list_configs
configs=${configs:-$config}
# A change that is still pending has lost its watchdog, as in a reboot. This login has now proven it.
[ -z "$(find "$pending" -maxdepth 0 -mmin +2 2>/dev/null)" ] || rm -rf "$pending"
mkdir -m 700 "$pending" 2>/dev/null || refuse conflict "another change is under way, or /etc/ssh cannot be written. Nothing was changed."
give_up() {
    rm -rf "$pending"
    refuse server_refused "$1 Nothing was changed."
}
[ -f "$config" ] || give_up "$config is missing."
settings=$(effective 2>&1) || give_up "sshd's configuration is not valid as it is: $settings."

forced=/etc/ssh/longarm-no-passwords.conf
if $enabled; then
    block='PasswordAuthentication yes'
else
    block=$(printf '%s no\n' PasswordAuthentication KbdInteractiveAuthentication ChallengeResponseAuthentication)
    needing=$(awk_configs '$1 == "authenticationmethods" && /password|keyboard-interactive/ && !/[ \t](publickey|any)([ \t]|$)/ { print FILENAME ": " $0 }')
    [ -z "$needing" ] || give_up "some logins need a password or a code besides their key, and would be locked out: $needing."
    # A Match block wins over the top of the file, except over an earlier Match block.
    exceptions=$(awk_configs '$1 == "match" { inside = 1 }
        inside && ($1 == "include" || $1 ~ /^(password|kbdinteractive|challengeresponse|skey)authentication$/ && $2 != "no") {
            print FILENAME " line " FNR }')
    if [ -n "$exceptions" ]; then
        content=$(printf '%s\n' '# From Longarm. It wins over later Match blocks.' 'Match all' 'PasswordAuthentication no' 'KbdInteractiveAuthentication no')
        [ "$(cat "$forced" 2>/dev/null)" = "$content" ] || echo "$content" >"$forced"
        block="Include $forced
$block"
    fi
fi
{
    printf '%s\n' '# Longarm: password login' "$block" '# Longarm: end'
    # Only the lines that an earlier change wrote are dropped, whatever has been done to its block since.
    awk -v forced="Include $forced" 'NR == 1 && $0 == "# Longarm: password login" { ours = 1; next }
        $0 == "# Longarm: end" { ours = 0; next }
        $0 == forced || ours && /^(Password|KbdInteractive|ChallengeResponse)Authentication (yes|no)$/ { next }
        { ours = 0; print }' "$config"
} >"$pending/new" || give_up "the disk is full."
if [ -n "$exceptions" ]; then
    { cat "$pending/new"; printf '%s\n' 'Match all' 'PasswordAuthentication yes'; } >"$pending/trial"
    settings=$(effective -f "$pending/trial" 2>/dev/null)
    [ "$(setting passwordauthentication)" = no ] || give_up "this sshd is too old for its Match blocks to be overruled. Edit them first: $exceptions."
fi
for connection in $any_connection $this_connection; do
    settings=$(effective -f "$pending/new" 2>&1) || give_up "sshd would not take the new configuration: $settings."
    if ! $enabled; then
        [ "$(setting passwordauthentication)$(setting kbdinteractiveauthentication)" = nono ] || give_up "sshd's command line overrules its configuration."
    fi
    [ "$(setting pubkeyauthentication)" = yes ] || give_up "after a reload, sshd would take no keys (PubkeyAuthentication)."
    case $user:$(setting permitrootlogin) in root:no | root:forced*) give_up "after a reload, sshd would not let root in (PermitRootLogin)." ;; esac
done
# A reload also applies other people's edits, and no rollback would undo those. sshd writes its pid at each load.
loaded=$(setting pidfile)
if [ -n "$listener" ] && [ "$(cat "$loaded" 2>/dev/null)" = "$listener" ]; then
    # A folder changes when a file is taken out of it.
    folders=$(printf '%s\n' "$includes" | sed -n 's|^[^/]|/etc/ssh/&|; s|^\(/etc/ssh/.*\)/[^/]*\*[^/]*$|\1|p')
    while IFS= read -r file; do
        [ "$file" = "$forced" ] || [ -z "$(find -L "$file" -maxdepth 0 -newer "$loaded" 2>/dev/null)" ] ||
            give_up "$file has changed since sshd last read it, and may decide who gets in. Review it and reload sshd first."
    done <<EOT
$configs
$folders
EOT
fi

# With a socket from systemd, some versions do not survive SIGHUP. With an sshd for each connection, nothing is needed.
reload=true
if [ -n "$listener" ]; then
    reload="kill -s HUP $listener" unit=$(sed -n 's|.*/\([^/]*\.service\)$|\1|p' "/proc/$listener/cgroup" | head -n 1)
    if [ -n "$unit" ] && [ "$(systemctl show -p MainPID "$unit" 2>/dev/null)" = "MainPID=$listener" ]; then
        reload="systemctl reload $unit || $reload"
        ! systemctl is-active --quiet "${unit%.service}.socket" || [ "$(systemctl show -p KillMode "$unit")" != KillMode=process ] ||
            reload="systemctl restart $unit"
    fi
fi
config=$(readlink -f "$config")
cp -p "$config" "$pending/old" && cp -p "$config" "$pending/next" && cat "$pending/new" >"$pending/next" &&
    printf '%s\n' "mv $pending $pending-$name && cd $pending-$name || exit" \
        "[ \"\$(cat new)\" = \"\$(cat '$config')\" ] && mv old '$config' || exit" "$reload" \
        "cd / && rm -rf $pending-$name" >"$pending/undo" && true >"$pending/$name" &&
    echo "for _ in \$(seq $seconds); do [ -e $pending/$name ] || exit 0; sleep 1; done; sh $pending/undo" >"$pending/watchdog" ||
    give_up "the disk is full."
# Where each connection is a unit, systemd ends all that it leaves behind.
if ! { [ -d /run/systemd/system ] && systemd-run --quiet --collect sh "$pending/watchdog"; } </dev/null >/dev/null 2>&1; then
    (trap '' HUP; exec $(command -v setsid) sh "$pending/watchdog") </dev/null >/dev/null 2>&1 &
fi
mv "$pending/next" "$config" || give_up "$config cannot be replaced."
if ! problem=$(eval "$reload" 2>&1); then
    undo
    refuse server_refused "sshd could not be reloaded, and the change has been rolled back: $problem"
fi
