# shellcheck shell=sh disable=SC2154,SC2046,SC2015,SC2086,SC2034,SC3013
# Replaces a file with $text, or if that is empty with standard input, and prints its old size and the way it was written.
# Set before this script: path, name (of the temporary file), size and sum (of the content), only_over_utf_8, and, or else
# empty: expected, mode, owner, parents and atomic.
refuse_to_write() {
    blame_attributes "$path"
    # The system's own words for it.
    (true >>"$path")
    fail "cannot be written."
}
if [ -e "$path" ] || [ -L "$path" ]; then
    require_file
    if [ -L "$path" ]; then
        # The dot guards a name that ends with a line break.
        target=$(readlink -f "$path" && echo .) || fail "is a symlink that cannot be resolved."
        path=${target%??}
    fi
    case $path in /proc/[0-9]*/root/* | /proc/[0-9]*/cwd/*) ;; /proc/* | /sys/*) fail "is a setting of the kernel, not a file on a disk. Set it with a command." ;; esac
    [ -w "$path" ] || refuse_to_write
    if $only_over_utf_8; then
        more='[\200-\277]'
        # shellcheck disable=SC2059
        ! grep -aqvE "$(printf "^([^\200-\377]|[\302-\337]$more|[\340-\357]$more$more|[\360-\364]$more$more$more)*\$")" "$path" 2>/dev/null ||
            fail "is not UTF-8, and the content is not ASCII, so nothing was written. Set encoding to the file's own, such as latin1, or to utf-8 to change it to that."
    fi
    exists=true
else
    [ -z "$expected" ] || refuse conflict "$path no longer exists, so nothing was written."
    require_way
    take_sshds_umask
    exists=false old_bytes=none
fi
dir=${path%/*}/ top='' copy='' way=renamed
temporary=$dir.longarm-$name
tidy() {
    rm -f "$temporary" ${copy:+"$copy"}
    while [ -n "$top" ] && dir=${dir%/*} && [ ${#dir} -ge ${#top} ]; do rmdir "$dir" 2>/dev/null; done
}
trap tidy EXIT
trap 'exit 129' HUP TERM PIPE
if [ ! -d "$dir" ]; then
    [ -n "$parents" ] || fail "cannot be made, since its directory does not exist. Set create_parents."
    top=${dir%/}
    until [ -e "${top%/*}/" ]; do top=${top%/*}; done
    mkdir -p "$dir" && { [ -z "$owner" ] || chown -hR "$owner" "$top"; } ||
        { blame_attributes "${top%/*}/"; fail "was not written, since its directory could not be made as asked."; }
fi

# Everything goes through the descriptor, so that nobody can put a symlink in the temporary file's place.
open=/proc/self/fd/3
[ -e /proc/self/fd ] || open=/dev/fd/3
! $exists && [ -z "$mode" ] || umask 077
set -C
if ! $exists || [ "$atomic" = true ]; then
    command exec 3>"$temporary" || { blame_attributes "$dir"; fail "was not written, since no file can be made in $dir."; }
elif ! { command exec 3>"$temporary"; } 2>/dev/null; then
    way=in_place
    for place in /var/tmp /tmp "$HOME" ''; do
        [ -n "$place" ] || fail "was not written, since there is no place for a temporary file."
        temporary=$place/.longarm-$name
        ! { command exec 3>"$temporary"; } 2>/dev/null || break
    done
fi
{ printf %s "$text" && dd bs=65536 conv=notrunc,fsync; } >&3 2>/dev/null || fail "was not written, since the disk is full, or fails."
sum_of "$temporary" || fail "was not written, since its content could not be checked."
[ "$printed" = $sum ] || fail "was not written, since only part of the content arrived."

# Gives the temporary file the old one's attributes, and decides whether a rename would do.
choose_way() {
    copied=true
    [ "$atomic" != false ] || way=in_place
    [ $way = in_place ] || cp --attributes-only --preserve=all --no-preserve=timestamps,links "$path" $open 2>/dev/null || copied=false
    # One ls for both. It sorts the first name first, and a name may hold a line break.
    listing=$(ls -Lldn "/.$path" $open) && read_listing "$listing" || fail "was not written, since its owner cannot be read."
    old_ids=$ids old_bits=$bits old_acl=$acl old_bytes=$bytes old_links=$links
    [ $way = renamed ] || return 0
    if [ $old_links -gt 1 ] || is_mounted; then
        way=detached
        [ "$atomic" = true ] || { way=in_place; return; }
    elif ! sees_all_mounts; then
        way=blind
    fi
    read_listing "${listing##*
}" && ! has_attributes_that_would_be_lost $copied && { is_as_before || give_old_attributes $open; } && return
    [ "$atomic" != true ] || fail "was not written, since a new file cannot be given its owner, mode and other attributes. Leave atomic out."
    way=in_place
}
replace() {
    ! $exists || choose_way
    [ $way = in_place ] || give_asked_attributes $open || fail "was not written."
    if [ -n "$expected" ] || [ $way = in_place ]; then
        # Without the lock, two writers could both find the old hash. One that is held for long is somebody else's.
        until flock -n 4 2>/dev/null || [ $? != 1 ] || [ $slept -gt 200 ]; do nap 02; done
    fi
    if [ -n "$expected" ]; then
        sum_of "$path" || fail "was not written."
        [ "$printed" = "$expected" ] || refuse conflict "$path has changed since it was read, so nothing was written. Read it again."
    fi
    if [ $way != in_place ]; then
        if mv -f "$temporary" "$path"; then
            # Another writer may have replaced it already.
            [ ! -e "$temporary" ] && [ -f "$path" ] || fail "was not written, though mv reported it."
            trap - EXIT
            return
        fi
        $exists && [ "$atomic" != true ] || { blame_attributes "$path"; fail "was not written."; }
        way=in_place
    fi
    write_in_place
}
if [ -r "$dir" ]; then replace 4<"$dir"; else replace; fi
echo $old_bytes $way
