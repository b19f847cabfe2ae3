#!/bin/bash
# hpc/test-cluster.sh [--no-accounting] COMMAND... | --check
# Runs a command beside a throw-away Slurm: two nodes of 8 CPUs, 16 GB and two fake GPUs, on loopback in a private
# network namespace. Needs root, and Debian's slurmctld slurmd slurm-client munge slurmdbd mariadb-server iproute2.
set -euo pipefail

PATH=$PATH:/usr/sbin
possible() { [[ $EUID == 0 ]] && hash slurmctld slurmd slurmdbd munged mariadbd ip && unshare --net true; } 2>/dev/null
[[ ${1:-} != --check ]] || { possible; exit; }
possible || { echo "$0 needs root, network namespaces and the packages that its first lines name." >&2; exit 1; }
if [[ ${GALPIPE_TEST_CLUSTER:-} != starting ]]; then
    GALPIPE_TEST_CLUSTER=starting exec unshare --net bash "$0" "$@"
fi
accounting=yes
[[ ${1:-} != --no-accounting ]] || { accounting=; shift; }
[[ $# -gt 0 ]] || { echo "usage: $0 [--no-accounting] COMMAND..." >&2; exit 2; }

home=$(mktemp -d /tmp/galpipe-slurm.XXXXXX)
chmod 755 "$home"  # munged refuses a socket that others cannot reach
export SLURM_CONF=$home/slurm.conf GALPIPE_TEST_CLUSTER=$home
daemons=()

start() { setsid "$@" </dev/null >>"$home/$1.log" 2>&1 & daemons=($! "${daemons[@]}"); }
await() {
    for _ in {1..300}; do "$@" &>/dev/null && return; sleep 0.1; done
    echo "The test cluster gave up waiting for: $*" >&2
    tail "$home"/*.log >&2
    return 1
}
idle() { [[ $(sinfo --noheader --partition=main --states=idle --format=%D) == 2 ]]; }
empty() { [[ -z $(squeue --noheader) ]]; }
stop() {
    if [[ -e $home/up ]]; then scancel --user=root && await empty || true; fi
    for pid in "${daemons[@]}"; do kill "$pid" && wait "$pid" || true; done 2>/dev/null
    rm -rf "$home"
}
trap stop EXIT

# Each node has its own address, and neither is 127.0.0.1: a server that listens only there is out of reach.
ip link set lo up
for address in 127.0.0.11 127.0.0.12; do ip address add "$address/8" dev lo; done
mkdir "$home"/{state,n1,n2}
for gpu in 0 1 2 3; do mknod "$home/gpu$gpu" c 1 3; done
printf 'NodeName=%s Name=gpu File=%s\n' n1 "$home/gpu[0-1]" n2 "$home/gpu[2-3]" >"$home/gres.conf"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$home/munge.sock,cred_expire=5
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/%n
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1000
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
ReturnToService=2
KillWait=5
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=DEFAULT CPUs=8 RealMemory=16000 Gres=gpu:2
NodeName=n1 NodeHostname=$(hostname -s) NodeAddr=127.0.0.11 Port=6821
NodeName=n2 NodeHostname=$(hostname -s) NodeAddr=127.0.0.12 Port=6822
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
END

(umask 077; head -c 128 /dev/urandom >"$home/munge.key")
start munged --foreground --key-file="$home/munge.key" --socket="$home/munge.sock" --pid-file="$home/munged.pid" \
    --seed-file="$home/munge.seed"
await test -S "$home/munge.sock"

if [[ $accounting ]]; then
    mariadb-install-db --no-defaults --datadir="$home/accounts" --user=root --skip-test-db &>"$home/mariadbd.log"
    start mariadbd --no-defaults --datadir="$home/accounts" --user=root --socket="$home/accounts.sock" \
        --bind-address=127.0.0.1 --skip-grant-tables --innodb-flush-log-at-trx-commit=0
    await mariadb-admin --no-defaults --socket="$home/accounts.sock" ping
    (umask 077; printf '%s\n' "AuthInfo=socket=$home/munge.sock" DbdHost=localhost SlurmUser=root \
        "PidFile=$home/slurmdbd.pid" StorageType=accounting_storage/mysql StorageHost=127.0.0.1 >"$home/slurmdbd.conf")
    printf '%s\n' AccountingStorageType=accounting_storage/slurmdbd AccountingStorageHost=127.0.0.1 \
        "AccountingStoragePass=$home/munge.sock" >>"$SLURM_CONF"
    start slurmdbd -D
    await sacctmgr --noheader list cluster
fi

start slurmctld -D
start slurmd -D -N n1
start slurmd -D -N n2
await idle
touch "$home/up"
"$@"
