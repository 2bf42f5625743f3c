# A `zfs` that lists the table in /zfs/table and changes nothing. The live tests cover what changes do.
case $1 in
list) ;;
get) echo 131072 | case $5 in value) cat ;; *) sed 's/^/recordsize\tlocal\t/' ;; esac; exit ;;
send) [ ! -e "$SANDBOX/zfs/send" ] || . "$SANDBOX/zfs/send"; echo "stream of $*"; exit ;;
recv) cat >"$SANDBOX/zfs/received"; exit ;;
*) exit ;;
esac
shift
depth=
while getopts Hprd:t:o: option; do
    case $option in t) types=$OPTARG ;; o) columns=$OPTARG ;; r) depth=all ;; esac
done
shift $((OPTIND - 1))
awk -F '\t' -v types="$types" -v columns="$columns" -v root="$1" -v depth="$depth" '
    BEGIN { split("name type creation userrefs clones", keys, " "); wanted = split(columns, column, ",") }
    $1 == root { found = 1 }
    index(types, $2) && (root == "" || $1 == root || index($1, root "@") == 1 || depth && index($1, root "/") == 1) {
        for (n in keys) row[keys[n]] = $n
        row["mountpoint"] = $2 == "filesystem" ? "/" $1 : "-"
        for (n = 1; n <= wanted; n++) printf "%s%s", (column[n] in row) ? row[column[n]] : 1024, n < wanted ? "\t" : "\n"
    }
    END { if (root != "" && !found) { print "cannot open " root ": dataset does not exist" >"/dev/stderr"; exit 1 } }
' "$SANDBOX/zfs/table"
