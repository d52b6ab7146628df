# shellcheck shell=sh disable=SC2088,SC2086,SC2034
# Makes $path absolute, so that no program takes it for an option, and defines the check that it is an ordinary file.
case $path in /*) ;; '~') path=$HOME ;; '~/'*) path=$HOME/${path#??} ;; *) path=$HOME/$path ;; esac
fail() { refuse file_error "$path $1"; }
require_file() {
    [ ! -f "$path" ] || return 0
    [ ! -d "$path" ] || fail "is a directory. List it with ls."
    [ ! -p "$path" ] || fail "is a FIFO, not a file."
    [ ! -S "$path" ] || fail "is a socket, not a file."
    [ ! -e "$path" ] || fail "is a device, not a file."
    [ ! -L "$path" ] || fail "is a symlink that leads nowhere, or may not be followed."
    require_way
    fail "does not exist."
}
# Looks at the nearest thing above the path that can be seen.
require_way() {
    above=${path%/*}
    until [ -e "${above:-/}" ]; do above=${above%/*}; done
    [ -d "$above/" ] || fail "cannot exist, since $above is not a directory."
    [ -x "$above/" ] || fail "lies in $above, where this user may not look."
}
require_readable() {
    require_file
    [ -r "$path" ] || fail "may not be read by this user."
}
