#!/usr/bin/env bash
# Trains on a real SuperLink and four SuperNodes on this machine, and writes OUT/result.json.
# It uses loopback without TLS, and keys that it deletes afterwards: see docs/deploy.md for more.
#
# APP, NODES and RUN_CONFIG choose another app, number of nodes and more run config.
set -euo pipefail

if [[ $# -ne 1 || -z $1 || $1 == -* ]]; then
    echo "usage: $0 OUT" >&2
    exit 2
fi
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
app=$(cd "${APP:-$here}" && pwd)
nodes=${NODES:-4}

command -v vfefl >/dev/null || PATH=$here/../../.venv/bin:$PATH
if ! command -v vfefl >/dev/null || ! command -v flower-superlink >/dev/null; then
    echo 'error: in the vfefl checkout, first run: pip install ".[flower,lab]"' >&2
    exit 1
fi
PATH=$(cd "$(dirname "$(command -v vfefl)")" && pwd):$PATH
export FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-1} # the nodes share this machine's cores
export no_proxy=127.0.0.1 NO_PROXY=127.0.0.1

mkdir -p -- "$1/logs"
out=$(cd -- "$1" && pwd)
work=$(mktemp -d)
groups=()

stop() {
    trap '' INT TERM
    for group in ${groups[@]+"${groups[@]}"}; do
        # The SuperLink puts its child, which runs the ServerApp, in yet another group.
        for leader in "$group" $(pgrep -P "$group" 2>/dev/null); do
            kill -KILL -- "-$leader" 2>/dev/null || true
        done
    done
    wait 2>/dev/null
    rm -rf "$work"
}
trap stop EXIT
trap 'exit 130' INT TERM HUP

fail() {
    echo "error: $1; the logs are in $out/logs" >&2
    exit 1
}

# start NAME COMMAND...: runs in a process group of its own, so that its children stop with it.
start() {
    set -m
    FLWR_HOME=$work/home-$1 "${@:2}" </dev/null >"$out/logs/$1.log" 2>&1 &
    set +m
    groups+=($!)
    disown
}

require_all_running() {
    for group in "${groups[@]}"; do
        kill -0 "$group" 2>/dev/null || fail "a Flower process ended early"
    done
}

# await LOG TEXT
await() {
    for _ in $(seq 600); do
        grep -qs "$2" "$out/logs/$1.log" && return
        require_all_running
        sleep 0.2
    done
    fail "$1 did not start"
}

read -ra ports < <(python -c '
import socket, sys
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(int(sys.argv[1]) + 1)]
print(*(s.getsockname()[1] for s in sockets))' "$nodes")
link_port=${ports[$nodes]}

rm -f "$out"/logs/{superlink,node-*}.log
start superlink flower-superlink --insecure --host 127.0.0.1 --port "$link_port" \
    --disable-runtime-dependency-installation

for ((i = 0; i < nodes; i++)); do
    vfefl keygen "node-$i" --out "$work/keys/node-$i" >/dev/null
done
vfefl federation create "$work"/keys/*/member.json --name local --out "$work/federation.json"

await superlink "Uvicorn running"
for ((i = 0; i < nodes; i++)); do
    start "node-$i" vfefl supernode --app "$app" --insecure --superlink "127.0.0.1:$link_port" \
        --host 127.0.0.1 --port "${ports[$i]}" \
        --node-config "vfefl-federation='$work/federation.json' vfefl-keys='$work/keys/node-$i' \
            partition-id=$i num-partitions=$nodes"
done
for ((i = 0; i < nodes; i++)); do
    await "node-$i" "SuperNode ID"
done

export FLWR_HOME=$work/home-cli
mkdir "$FLWR_HOME"
cat >"$FLWR_HOME/config.toml" <<TOML
[superlink.loopback]
address = "127.0.0.1:$link_port"
insecure = true
TOML
# In the background, so that a signal to this script is handled at once.
flwr run "$app" loopback --stream \
    --run-config "federation='$work/federation.json' out='$work/out' ${RUN_CONFIG:-}" \
    > >(tee "$out/logs/run.log") 2>&1 &
run=$!
trap 'kill "$run" 2>/dev/null || true; stop' EXIT
while kill -0 "$run" 2>/dev/null; do
    require_all_running
    sleep 1
done

# `flwr run` exits 0 even when the ServerApp crashed, so judge by what the run wrote.
[[ -f $work/out/result.json ]] || fail "the run failed"
for file in result.json rounds.jsonl model.safetensors; do
    [[ ! -f $work/out/$file ]] || cp "$work/out/$file" "$out/"
done
if grep -q '"reason":"' "$out/rounds.jsonl"; then
    fail "a round left the model unchanged"
fi
echo "Wrote $out/result.json"
