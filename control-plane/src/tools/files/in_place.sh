# shellcheck shell=sh disable=SC2154,SC2086,SC2034,SC2015
# Writes $temporary, which is whole and synced, over $path itself, so that its hard links and mounts see the change.
sum_of() { printed=$(sha256sum <"$1") && printed=${printed%% *}; }
has_sum() { sum_of "$1" && [ "$printed" = "$2" ]; }

# Arguments: a file, its size and its hash. The end is cut off last, so the file is never empty, and keeps its room on the disk.
overwrite() {
    said=$({ dd bs=65536 conv=notrunc,fsync <"$1" >&6 && dd of="$path" bs=1 seek=$2 count=0 conv=fsync </dev/null; } 2>&1 6<>"$path")
    has_sum "$path" "$3"
}
write_in_place() {
    [ -r "$path" ] || fail "must be written in place, which needs a copy first, and this user may not read it."
    (true 6<>"$path") || refuse_to_write
    case $old_bits in [2-7]*)
        [ -O / ] || case "$old_bits $(id -G) " in [45]*) [ -O "$path" ] ;; *" ${old_ids#*:} "*) [ -O "$path" ] ;; *) false ;; esac ||
            fail "was not written, since that would clear its set-user-id or set-group-id bit, which this user cannot set again."
    esac
    umask 077
    copy=$temporary.old
    sum_of "$path" && old_sum=$printed && dd bs=65536 conv=notrunc,fsync <"$path" >"$copy" 2>/dev/null && has_sum "$copy" $old_sum ||
        fail "was not written, since the disk is full: there is no room for a copy of it in ${copy%/*}."
    inspect "$copy" && old_bytes=$bytes
    # From here on, only SIGKILL can stop it, and that leaves the copy.
    trap '' HUP INT TERM PIPE
    # A tighter mode comes before the content, and again after it: a write by anyone but root clears the set-user-id bit.
    give_asked_attributes "$path" && inspect "$path" && mode=$bits && { [ -r "$path" ] && [ -w "$path" ] || chmod u+rw "$path"; } &&
        overwrite "$temporary" $size $sum && inspect "$path" && { [ $bits = $mode ] || owner='' give_asked_attributes "$path"; } && return
    printf '%s\n' "$said" | grep -v 'records\| copied' >&2
    inspect "$path" && give_old_attributes "$path"
    if has_sum "$path" $old_sum || overwrite "$copy" $old_bytes $old_sum; then fail "was not written, and holds what it did."; fi
    kept=$copy copy=
    fail "was written in part, and could not be restored. Its old content is in $kept."
}
