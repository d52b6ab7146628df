# shellcheck shell=sh
# `locate NAME` sets $program, from the customer's PATH. Only its absolute folders count, which are left in $searched, so no
# working directory can supply a program. env would take a path with an equals sign for a variable.
set -f
IFS=: searched=
for folder in ${login_path-$PATH}; do case $folder in *=*) ;; /*) searched=$searched:$folder ;; esac done
searched=${searched#:}
locate() {
    for folder in ${searched:-/}; do
        case $1 in /*) program=$1 ;; *) program=$folder/$1 ;; esac
        [ -f "$program" ] && [ -x "$program" ] && return
    done
}
