# shellcheck shell=sh disable=SC2154
# Goes to the folder that the caller named. Set before this script: asked, and folders, with $newline between them.
# It is judged by where it leads, and entered last, so a link that is swapped meanwhile changes nothing.
cd -P "$asked" 2>/dev/null && asked=$PWD || folders=
IFS=$newline inside=
for folder in $folders; do
    # Trimmed apart, since in bash 5.2 a pattern that trims to nothing matches nothing.
    cd -P "$folder" 2>/dev/null && folder=${PWD%/}/ && case $asked/ in "$folder"*) inside=y ;; esac
done
{ [ -n "$inside" ] && cd -P "$asked" && [ "$PWD" = "$asked" ]; } ||
    refuse directory_not_allowed "working_directory does not exist, or is outside the folders that cli_describe shows. Nothing ran."
