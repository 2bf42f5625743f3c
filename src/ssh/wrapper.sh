# Supervises one command on the remote machine. POSIX sh; comment lines are not sent.
# The rest is sent as one line, since the login shell may be csh.
mark=$1 node=$2 seconds=$3 script=$MCP_SCRIPT;
unset MCP_SCRIPT MCP_WRAPPER;

# The command gets the real stderr. This shell keeps its own remarks to itself.
exec 3>&2 2>/dev/null;
say() { printf "<%s %s>" "$mark" "$1" >&3; printf "<%s %s>" "$mark" "$1"; };

read -r here </proc/sys/kernel/hostname || here=$(uname -n);
here=${here%%.*};
[ "${node:-$here}" = "$here" ] || { say "wrong $here"; exit; };
say "ready $here";
read -r go || exit;
exec </dev/null;

if command -v bash >/dev/null; then set -- bash --norc; else set -- sh; fi;

# sshd makes this shell the leader of a process group, which the watchdog ends as a whole.
# Under a server that does not, `timeout` makes the group and ends it.
kill -0 -$$ || { command -v timeout >/dev/null && set -- timeout -s KILL $((seconds + 1)) "$@"; };

stand_down() { kill $! ; exit; };
(
    trap stand_down USR1;
    sleep "$seconds" 3>&- & wait $! || exit;
    # With PIPE ignored, a lost connection does not save the command.
    trap "" USR1 TERM PIPE;
    say late;
    exec 3>&-;
    kill -TERM -$$;
    sleep 2;
    # The session also holds the children that made groups of their own.
    pkill -KILL -s $$;
    kill -KILL -$$
) >/dev/null &

trap : TERM;
# The space keeps a leading dash from being read as an option.
(exec "$@" -c " $script" 2>&3 3>&-);
code=$?;
kill -USR1 $! ;
say "exit $code"
