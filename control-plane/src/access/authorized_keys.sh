# shellcheck shell=sh disable=SC2154,SC2086,SC2034,SC2016,SC3013
# Prints a line of facts, and then each of the login user's key files as NUL, its path, NUL, some words, NUL and its content.
# The words: `loose` if others may write to it, `here` and `anywhere` if sshd reads it for this connection or for a
# stranger's, and any revoked keys. A file that is named twice has its content only the first time.
# Set before this script: create (make the first file if it is missing), and what sshd.sh sets.
home=$HOME settings='' version=0.0 passwords=unknown others='' shown=''
[ -z "$SUDO_USER" ] || home=$({ getent passwd "$user" || grep "^$user:" /etc/passwd; } | cut -d: -f6)
if [ $kind = openssh ]; then
    list_configs
    # One connection for each address or port that a Match block names.
    others=$(awk_configs '$1 == "match" {
        n = 0; delete named
        for (i = 2; i < NF; i++) if ($i ~ /^(address|host|localaddress|localport)$/) named[++n] = i
        for (place = 1; n && place <= 8; place++) {
            connection = "'"$any_connection"'"; is_new = 0
            for (i = 1; i <= n; i++) {
                kind = $named[i]; count = split($(named[i] + 1), values, ","); value = values[place <= count ? place : 1]
                is_new += place <= count
                sub(/^!/, "", value); sub(/\/.*/, "", value); gsub(/[*?]/, "1", value)
                if (kind ~ /address/ && value ~ /^[0-9.]*$/) while (split(value, parts, ".") < 4) value = value ".1"
                key = kind == "address" ? ",addr" : kind == "host" ? "host" : kind == "localport" ? "lport" : "laddr"
                sub(key "=[^,]*", key "=" value, connection)
            }
            if (is_new && connection ~ /^[a-z0-9.:,=_-]*$/) print connection
        }
    }' | sort -u | head -n 40)
    settings=$(effective 2>/dev/null) && settings_here=$settings
    # What a person meets, who comes from elsewhere.
    [ -z "$others" ] || settings=$(connection=$any_connection effective 2>/dev/null)
    [ -z "$settings" ] || { takes_a_password && passwords=yes || passwords=no; }
    version=$(${sshd%% *} -V 2>&1 | sed -n 's/^OpenSSH_\([0-9]*\.[0-9]*\).*/\1/p')
fi
# sshd reads a time without a zone in the system's zone, as if there were no summer time.
zones=$(date -d @1767225600 +%z && date -d @1782864000 +%z)
algorithms=$(setting 'pubkeyaccepted[a-z]*') lookup=$(setting authorizedkeyscommand)
least_rsa=$(setting requiredrsasize) revoked=$(setting revokedkeys)
[ "${lookup:-none}$(awk_configs '$1 == "authorizedkeyscommand" && $2 != "none"')" = none ] || lookup=yes
echo "$(date +%s) ${version:-0.0} $passwords ${algorithms:-unknown} ${lookup:-none} ${least_rsa:-1024}" ${zones:-+0000 +0000}

# The list is text or a KRL. If it cannot be read, sshd refuses every key, Longarm's too.
revoked_in() {
    [ -f "$revoked" ] || return 0
    grep -oE '[a-z0-9@.-]+[[:blank:]]+AAAA[0-9A-Za-z+/=]+' "$1" | while read -r type key; do
        ! { grep -qF "$key" "$revoked" || echo "$type $key" | ssh-keygen -Qf "$revoked" /dev/stdin 2>&1 | grep -q REVOKED; } || echo "$key"
    done
}
show() {
    [ -f "$1" ] || return 0
    while IFS= read -r earlier; do
        [ ! "$earlier" -ef "$1" ] || { printf '\0%s\0%s\0' "$earlier" "$reach"; return; }
    done <<EOT
$shown
EOT
    shown="$shown
$1"
    loose=$(find -L "$1" "${1%/*}" -maxdepth 0 \( -perm -020 -o -perm -002 -o ! -user "$user" ! -user 0 \))
    printf '\0%s\0%s\0' "$1" "${loose:+loose} $reach $(revoked_in "$1")"
    cat "$1" || exit
}

# Arguments: the words for some files, whether to make the first, and their names, or else those that $settings gives.
show_files() {
    reach=$1 makes=$2
    shift 2
    set -f
    [ $# != 0 ] || { files=$(setting authorizedkeysfile); set -- ${files:-.ssh/authorized_keys .ssh/authorized_keys2}; }
    for file; do
        [ "$file" != none ] || continue
        while true; do
            case $file in
                *%h*) file=${file%%\%h*}$home${file#*%h} ;;
                *%u*) file=${file%%\%u*}$user${file#*%u} ;;
                *%U*) file=${file%%\%U*}$(id -u "$user")${file#*%U} ;;
                *) break ;;
            esac
        done
        case $file in /*) ;; *) file=$home/$file ;; esac
        # From version 10, sshd expands patterns.
        case ${version%.*}$file in [1-9][0-9]/*[*?[]*)
            set +f && IFS=''
            for match in $file; do show "$match"; done
            set -f && unset IFS
            continue ;;
        esac
        if $makes && [ ! -e "$file" ] && [ ! -L "$file" ]; then
            [ -d "${file%/*}" ] || { mkdir -m 700 "${file%/*}" && chown -h "$user" "${file%/*}"; }
            (umask 077 && set -C && : >"$file") && chown -h "$user" "$file"
        fi
        makes=false
        show "$file"
    done
}

if [ -z "$others" ]; then
    show_files 'here anywhere' $create
else
    show_files anywhere $create
    settings=$settings_here
    show_files here $create
    for connection in $others; do settings=$(effective 2>/dev/null) && show_files '' false; done
fi
# The samples miss some blocks, and sshd -T loses the spaces in a name. So these are the names in every block that is not
# about users or groups, and any quoted name outside the blocks.
named=$(awk_configs '$1 == "match" { inside = 1; is_for_some = / (user|group) / }
    $1 == "authorizedkeysfile" && !is_for_some {
        sub(/^[ \t]*[^ \t=]*[ \t=]*/, "", raw)
        while (match(raw, /^("[^"]*"|\047[^\047]*\047|[^ \t#][^ \t]*)[ \t]*/)) {
            name = substr(raw, 1, RLENGTH); raw = substr(raw, RLENGTH + 1)
            sub(/[ \t]*$/, "", name); gsub(/["\047]/, "", name)
            if (inside || name ~ / /) print name
        }
    }')
while IFS= read -r name; do [ -z "$name" ] || show_files '' false "$name"; done <<EOT
$named
EOT
# Whatever else writes to the pipe stays out of the last file.
printf '\0'
