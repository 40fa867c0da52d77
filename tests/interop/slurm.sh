#!/usr/bin/env bash
# Runs examples/sweep.sbatch under a one-node Slurm, and the same sweep under GNU parallel, and
# checks that each merged history equals a single run's, as does the GGUF of a quantize whose
# shards score the layers for a budget, or round those of a preset.
# Needs root, and Debian's slurm-wlm, munge, parallel and iproute2. The daemons get a network of
# their own that has only loopback.
#
#     tests/interop/slurm.sh build/ptqlens
set -euo pipefail

if [ "${1:-}" != --inside ]; then
    exec unshare --net --uts bash "$0" --inside "$(realpath "${1:?usage: slurm.sh PROGRAM}")"
fi
ip link set lo up
# Slurm resolves addresses with AI_ADDRCONFIG, for which 127.0.0.1 alone is no IPv4 at all.
ip address add 127.0.0.2/8 dev lo
hostname localhost

export PTQLENS=$2 OMP_WAIT_POLICY=passive
example=$(realpath "$(dirname "$0")/../../examples/sweep.sbatch")
request=(demo --tokens 1024 --seq-len 128 --scheme "gptq,w3,g64,fisher" "gptq,w4,g64,coupled")
quantize=(quantize demo --tokens 1024 --eval-tokens 256 --seq-len 128 -o demo.gguf)
work=$(mktemp -d)
cd "$work"
daemons=()

stop() {
    local status=$?
    [ "$status" -eq 0 ] || tail -n 15 ./*.log ./*.out ./*/*.out || true
    timeout 5 scancel --user=root || true
    kill "${daemons[@]}" || true
    wait
    rm -rf "$work"
    exit "$status"
}
trap stop EXIT

fail() {
    echo "FAILED: $1" >&2
    exit 1
}

wait_for() {
    local deadline=$((SECONDS + 60))
    while [ "$SECONDS" -lt "$deadline" ]; do
        if "$@"; then return; fi
        sleep 0.5
    done
    fail "waited in vain for: $*"
}

node_is_idle() { [ "$(sinfo --noheader --format=%t)" = idle ]; }
queue_is_empty() { [ -z "$(squeue --noheader)" ]; }

# The node claims four cores, so that all four shards start together on any machine.
start_slurm() {
    export SLURM_CONF=$work/slurm.conf
    cat >"$SLURM_CONF" <<EOF
ClusterName=ptqlens
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$work/munge.socket
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MailProg=/bin/true
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=local Nodes=localhost Default=YES State=UP
EOF
    chmod 755 "$work"
    mkdir state spool
    mungekey --create --keyfile="$work/munge.key"
    munged --foreground --socket="$work/munge.socket" --key-file="$work/munge.key" \
        --pid-file="$work/munged.pid" --seed-file="$work/munge.seed" 2>munged.log &
    daemons+=($!)
    wait_for test -S munge.socket
    slurmctld -D >slurmctld.log 2>&1 &
    daemons+=($!)
    slurmd -D -N localhost >slurmd.log 2>&1 &
    daemons+=($!)
    wait_for node_is_idle
}

# Every column but the ids and the times.
figures() {
    "$PTQLENS" sweep "${request[@]}" --threads 1 --db "$1" --cache "$2" --json | python3 -c '
import json, sys
for row in json.load(sys.stdin)["results"]:
    print({key: value for key, value in row.items() if key not in ("id", "run", "seconds")})'
}

check() {
    figures "$1/history.db" "$1/unused" >"$1.txt"
    diff single.txt "$1.txt" || fail "$1: the merged results differ from a single run's"
    if "$PTQLENS" cache list --cache "$1/unused" | grep calibrating; then
        fail "$1: the merged history lacked results"
    fi
    "$PTQLENS" history merge "$1"/shard-*.db --db "$1/history.db" --csv >again.csv
    [ "$(grep -c '^0,0,0,0,0,' again.csv)" -eq 4 ] || fail "$1: a second merge added something"
    echo "$1: $(wc -l <"$1.txt") merged results equal a single run's; a second merge adds nothing"
}

# check_quantize NAME [OPTIONS...]. Both runs name their file alike, since its card quotes the name.
check_quantize() (
    name=$1 words=("${quantize[@]}" "${@:2}")
    mkdir "$name-single" "$name-shards"
    cd "$work/$name-single"
    "$PTQLENS" "${words[@]}" --threads 1 --db "../$name.db" --cache "../$name-cache" \
        >"../$name.log" 2>&1
    cd "$work/$name-shards"
    sbatch --array=1-4 --cpus-per-task=1 --mem=1G "$example" "$work/$name" "${words[@]}"
    wait_for queue_is_empty
    [ "$(cat slurm-*.out | grep -c '^shard  *[1-4]/4 has [1-9]')" -eq 4 ] || fail "$name: a shard did nothing"
    grep -h '^shard ' slurm-*.out
    for file in "../$name-single"/*; do
        cmp "$file" "$(basename "$file")" || fail "$name: $file differs from the shards'"
    done
    echo "$name: the GGUF, its card and its pictures equal a single run's"
)

figures single.db single-cache >single.txt
[ -s single.txt ] || fail "the single run gave no results"

start_slurm
sinfo --version
ss --listening --tcp --numeric --no-header
sbatch --array=1-4 --cpus-per-task=1 --mem=1G "$example" "$work/slurm" "${request[@]}"
wait_for queue_is_empty
grep -h -e '^note: shard' -e '^note: waiting' slurm-*.out
check slurm

check_quantize scored --effort tuned
check_quantize rounded --preset Q4_K_M

PARALLEL_HOME=$work parallel -j 4 "$PTQLENS" sweep "${request[@]}" --shard {}/4 --threads 1 \
    --db parallel/shard-{}.db --cache parallel/cache ::: 1 2 3 4 >parallel.log 2>&1
"$PTQLENS" history merge parallel/shard-*.db --db parallel/history.db
check parallel
