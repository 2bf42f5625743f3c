# Gives zfs-fuse the few forms of OpenZFS 2 that it lacks. `real` runs one of its programs.
case $1 in
list)
    shift
    depth=
    while getopts Hprd:t:o: option; do
        case $option in t) types=$OPTARG ;; o) columns=$OPTARG ;; r) depth=-r ;; d) depth=-d$OPTARG ;; esac
    done
    shift $((OPTIND - 1))
    names=$(real zfs list -H -o name -t "$types" $depth "$@") || exit
    printf '%s\n' "$names" | while read -r name; do
        [ -n "$name" ] || continue
        printf %s "$name"
        for column in $(echo "${columns#name,}" | tr , ' '); do
            printf '\t%s' "$(case $column in
                clones) real zfs list -H -o name,origin | awk -F '\t' -v origin="$name" '$2 == origin { print $1 }' ;;
                *) real zfs get -H -p -o value "$column" "$name" ;;
            esac)"
        done
        echo
    done
    ;;
destroy)
    case $2 in *@*,*) ;; *) real zfs "$@"; exit ;; esac
    IFS=,
    for label in ${2#*@}; do real zfs destroy "${2%@*}@$label" || exit; done
    ;;
*) real zfs "$@" ;;
esac
