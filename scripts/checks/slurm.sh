#!/bin/sh
# Starts a one-node Slurm, runs a sweep on it, requeues one job in mid-run, and stops Slurm again.
# It needs root, `apt-get install slurm-wlm munge iproute2` and `scripts/setup fast,slurm`.
set -eu
# Slurm's daemons listen on every interface, so they get a network that has only loopback.
[ "${1:-}" = inside ] || exec unshare --net --uts "$0" inside
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # with 127.0.0.1 alone, getaddrinfo takes IPv4 to be absent
hostname localhost
PATH=$(cd "$(dirname "$0")/../.." && pwd)/.venv/bin:$PATH
work=$(mktemp -d)
cd "$work"
chmod 755 .
mkdir state spool
daemons=
stop() {
    scancel --me || true
    kill $daemons
    wait
    rm -rf "$work"
}
trap stop EXIT
trap 'exit 1' INT TERM

export SLURM_CONF=$work/slurm.conf
cat > slurm.conf <<CONF
ClusterName=check
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
KillWait=1
AuthInfo=socket=$work/munge.socket
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=localhost Default=YES
CONF
mungekey --keyfile munge.key
munged --foreground --force --key-file "$work/munge.key" --socket "$work/munge.socket" \
    --pid-file "$work/munge.pid" --seed-file "$work/munge.seed" 2> munge.log &
daemons=$!
sleep 1
slurmctld -D 2> slurmctld.log &
daemons="$! $daemons"
slurmd -D 2> slurmd.log &
daemons="$! $daemons"
timeout 60 sh -c 'until sinfo -h -o %t 2> /dev/null | grep -qx idle; do sleep 1; done'

words="stop.steps=400000 checkpoint_seconds=1 stop.solved=false eval.every=100 threads=1"
timeout 500 nfq train -m hydra/launcher=submitit_slurm hydra.launcher.max_num_timeout=3 \
    fit.k=20,25 $words run_dir=sweep &
sweep=$!
timeout 120 sh -c 'until [ -s sweep/0_fit.k=20/metrics.jsonl ]; do sleep 0.2; done'
job=$(squeue -h -r -o %i | grep '_0$')
scontrol requeue "$job"
timeout 120 sh -c "until scontrol update job=$job StartTime=now 2> /dev/null; do sleep 1; done"
wait $sweep

nfq train fit.k=20 $words run_dir=whole > /dev/null
# It must have started twice, but from the beginning only once.
[ "$(cat sweep/.submitit/"$job"/*.out | grep -c '^Training')" = 2 ]
[ "$(cat sweep/.submitit/"$job"/*.out | grep -c '^iteration 1:')" = 1 ]
nfq report sweep
python - <<'CHECK'
import numpy as np

parts, whole = (np.load(f"{run}/checkpoint.npz") for run in ("sweep/0_fit.k=20", "whole"))
assert all(parts[name].tobytes() == whole[name].tobytes() for name in whole if name != "meta")
print("The requeued job ended bit for bit where an uninterrupted run does.")
CHECK
