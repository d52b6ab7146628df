# shellcheck shell=sh disable=SC2154,SC2086,SC2034,SC2046
# Reading, giving and checking a file's owner and mode. They are read from ls, since not every server has stat, and are
# read again after each change, since some tools and file systems report a change that they have not made.
# Set before this script: owner and mode, which may be empty.

# Of a line of `ls -ln`, sets links, bytes, ids (user:group), bits (the mode, in octal) and acl (+ if it has one).
read_listing() {
    set -f
    set -- $1
    set +f
    links=$2 ids=$3:$4 bytes=$5 rest=${1#?} bits=0
    for bit in 256 128 64 32 16 8 4 2 1; do
        case $rest in [rwxst]*) bits=$((bits + bit)) ;; esac
        case $bit$rest in 64[sS]*) bits=$((bits + 2048)) ;; 8[sS]*) bits=$((bits + 1024)) ;; 1[tT]*) bits=$((bits + 512)) ;; esac
        rest=${rest#?}
    done
    bits=$((bits / 512))$((bits / 64 % 8))$((bits / 8 % 8))$((bits % 8)) acl=${rest#.}
    [ -n "$bytes" ]
}
inspect() { read_listing "$(ls -Lldn "$1")"; }
is_as_before() { [ "$ids $bits $acl" = "$old_ids $old_bits $old_acl" ]; }
# In this order, since a change of owner clears the set-user-id bit.
give_old_attributes() {
    [ "$ids" = "$old_ids" ] || chown "$old_ids" "$1" 2>/dev/null
    chmod "0$old_bits" "$1" 2>/dev/null
    inspect "$1" && is_as_before
}
give_asked_attributes() {
    if [ -n "$owner" ]; then
        user=${owner%%:*} group=${owner#"$user"} group=${group#:}
        # BusyBox would take the part that is left out from the link to the descriptor.
        inspect "$1" || return
        case $owner in :*) both=${ids%:*}$owner ;; *:*) both=$owner ;; *) both=$owner:${ids#*:} ;; esac
        chown "$both" "$1" || return
        [ -n "$(find -L "$1" ${user:+-user $user} ${group:+-group $group})" ] || { echo "the owner did not change" >&2; return 1; }
        # chown clears the set-user-id bit even if the owner stays.
        case $old_bits in [1-7]*) inspect "$1" && [ "$ids" != "$old_ids" ] || chmod "$old_bits" "$1" || return ;; esac
    fi
    if [ -n "$mode" ]; then
        chmod "$mode" "$1" && inspect "$1" || return
        [ $((0$bits)) = $((0$mode)) ] || { echo "the mode became $bits" >&2; return 1; }
    fi
}

# Whether $path has an ACL or extended attributes, which only GNU's cp can give to another file. $1: whether cp succeeded.
has_attributes_that_would_be_lost() {
    if [ "$old_acl" = + ]; then
        case $(cp --version 2>&1) in *GNU*) ! $1 ;; *) true ;; esac
    else
        ! $1 && [ -n "$(getfacl -sp "$path" $open 2>/dev/null; getfattr -m '^(user|trusted|security\.capability)' "$path" 2>/dev/null)" ]
    fi
}

# Fails with the cause, if that is an attribute of this file or directory.
blame_attributes() {
    flags=$(lsattr -d "$1" 2>/dev/null)
    case ${flags%% *} in
        *i*) fail "was not written, since $1 is immutable (chattr +i)." ;;
        *a*) fail "was not written, since $1 is append-only (chattr +a)." ;;
    esac
}

# The umask that sshd gives a session, before any start-up file.
take_sshds_umask() {
    umask 022
    pid=$PPID
    while [ $pid -gt 1 ] && [ -r /proc/$pid/status ]; do
        while read -r field value; do
            case $field in Name:) program=$value ;; Umask:) mask=$value ;; PPid:) break ;; esac
        done </proc/$pid/status
        case $program in sshd* | dropbear*) umask "${mask:-022}" && return ;; esac
        pid=$value
    done
}
