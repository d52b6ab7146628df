# shellcheck shell=sh disable=SC2154,SC2086,SC3013,SC2059
# Whether $path is mounted somewhere, or is itself a mount. A mount holds on to the file, and does not follow a rename.
is_mounted() {
    # One table for each mount namespace, more or less: a container's processes have neighbouring ids.
    tables=/proc/$$/mountinfo last=/proc/$$/ns/mnt
    for space in /proc/[0-9]*/ns/mnt; do
        [ $space -ef /proc/$$/ns/mnt ] || [ $space -ef $last ] || last=$space tables="$tables ${space%/ns/mnt}/mountinfo"
    done
    # The tables spell white space and backslashes in octal.
    ending=${path##*/} ending=${ending##*[[:space:]\\]}
    found=$(grep -saHF -e "$ending " $tables) || [ -n "$found" ] || return
    while read -r table _ _ root point _; do
        view=${table%/mountinfo:*}/root
        # Another user's mount can be told only by its name, and a needless write in place costs little.
        [ -d "$view/" ] || case $root in */"$ending" | *\\[0-9][0-9][0-9]"$ending") return 0 ;; esac
        case $point in *\\*) point=$(printf "$(printf %s "$point" | sed 's/%/%%/g')") ;; esac
        [ ! "$view$point" -ef "$path" ] || return 0
    done <<EOT
$found
EOT
    return 1
}
# The kernel's own threads are hidden in a container, and by hidepid.
sees_all_mounts() { read -r program 2>/dev/null </proc/2/comm && [ "$program" = kthreadd ]; }
