# shellcheck shell=sh disable=SC2154,SC2034
# Where a background job lives. Set before this script: id.
spool=$HOME/.longarm/jobs
dir=$spool/$id

# Succeeds if the job has not started, and then it never will: it starts only once it has made the file `process` itself.
forbid() {
    set -C
    true 2>/dev/null >"$dir/process" && true >"$dir/forbidden"
    set +C
    [ -e "$dir/forbidden" ]
}
