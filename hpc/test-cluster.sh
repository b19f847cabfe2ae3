#!/bin/bash
# hpc/test-cluster.sh [--no-accounting] [--policy NAME]... COMMAND... | --check
# Runs a command beside a throw-away Slurm: two nodes of 8 CPUs, 16 GB and two fake GPUs, on loopback in a private
# network namespace. Needs root, and Debian's slurmctld slurmd slurm-client munge slurmdbd mariadb-server iproute2.
# A policy restricts the cluster as real sites do:
#   no-export        jobs do not get the environment of sbatch
#   short-time       a job may run for 10 minutes
#   one-job          a user may run one job at a time
#   few-jobs         an array may have 3 tasks, and a user 8 jobs in the queue
#   no-arrays        there are no job arrays
#   one-node         the partitions have one node, which a job takes whole
#   no-requeue       no job can be requeued
#   no-node-sbatch   sbatch works on the login node alone
#   account          a job must name the account "astro"
#   private-nodes    users cannot ask about nodes
#   no-gres          the partition "gpu" gives its GPUs without --gres, which is refused
#   no-flock         flock fails with errno 524
#   two-clusters     a second cluster, "other", is reached through $SLURM_CLUSTERS
set -euo pipefail

PATH=$PATH:/usr/sbin
possible() { [[ $EUID == 0 ]] && hash slurmctld slurmd slurmdbd munged mariadbd ip && unshare --net --mount true; } 2>/dev/null
[[ ${1:-} != --check ]] || { possible; exit; }
possible || { echo "$0 needs root, network namespaces and the packages that its first lines name." >&2; exit 1; }
if [[ ${GALPIPE_TEST_CLUSTER:-} != starting ]]; then
    GALPIPE_TEST_CLUSTER=starting exec unshare --net --mount bash "$0" "$@"
fi
usage() { echo "usage: $0 [--no-accounting] [--policy NAME]... COMMAND...; its first lines list the policies" >&2; exit 2; }
accounting=yes policies=
while [[ ${1:-} == --* ]]; do
    case $1 in
        --no-accounting) accounting=; shift ;;
        --policy) sed -n 's/^#   \([^ ]*\).*/\1/p' "$0" | grep -Fx -- "${2:-}" >/dev/null || usage; policies+=" $2 "; shift 2 ;;
        *) usage ;;
    esac
done
[[ $# -gt 0 ]] || usage
policy() { [[ $policies == *" $1 "* ]]; }
if policy one-job || policy few-jobs || policy account || policy two-clusters; then accounting=yes; fi

home=$(mktemp -d /tmp/galpipe-slurm.XXXXXX)
chmod 755 "$home"  # munged refuses a socket that others cannot reach
export SLURM_CONF=$home/slurm.conf GALPIPE_TEST_CLUSTER=$home
daemons=() controllers=()

start() { setsid "$@" </dev/null >>"$home/${1##*/}.log" 2>&1 & daemons=($! "${daemons[@]}"); }
configure() { printf '%s\n' "$@" >>"$SLURM_CONF"; }
script() { printf '%s\n' '#!/bin/bash' "${@:2}" >"$home/$1"; chmod 755 "$home/$1"; }
await() {
    for _ in {1..1200}; do "$@" &>/dev/null && return; sleep 0.1; done
    echo "The test cluster gave up waiting for: $*" >&2
    tail "$home"/*.log >&2
    return 1
}
idle() { [[ $(sinfo --noheader --partition=main --states=idle --format=%D) == "$1" ]]; }
empty() { [[ -z $(squeue --noheader) ]]; }
stop() {
    for SLURM_CONF in "${controllers[@]}"; do scancel --user=root && await empty || true; done
    for pid in "${daemons[@]}"; do kill "$pid" && wait "$pid" || true; done 2>/dev/null
    rm -rf "$home"
}
trap stop EXIT

# Each node has its own address, and neither is 127.0.0.1: a server that listens only there is out of reach.
ip link set lo up
for address in 127.0.0.11 127.0.0.12; do ip address add "$address/8" dev lo; done
printf '%s\n' "127.0.0.11 n1" "127.0.0.12 n2" | cat /etc/hosts - >"$home/hosts"
mount --bind "$home/hosts" /etc/hosts
# MPI names its shared memory after the job, whose number another test cluster may use too.
mount -t tmpfs shm /dev/shm
mkdir "$home"/{state,n1,n2,bin}
for gpu in 0 1 2 3; do mknod "$home/gpu$gpu" c 1 3; done
printf 'NodeName=%s Name=gpu File=%s\n' n1 "$home/gpu[0-1]" n2 "$home/gpu[2-3]" >"$home/gres.conf"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldPort=6817
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$home/munge.sock,cred_expire=5
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/%n
TmpFS=$home/%n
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

# What wraps the command, and the nodes' daemons.
on_login=() on_nodes=()
if policy no-export; then
    script bin/sbatch "exec $(command -v sbatch) --export=NONE \"\$@\""
    on_login+=(env SBATCH_EXPORT=NONE)
fi
if policy short-time; then sed -i '/^PartitionName/s/$/ MaxTime=10/' "$SLURM_CONF"; fi
if policy one-job || policy few-jobs || policy account; then configure AccountingStorageEnforce=limits,qos; fi
if policy few-jobs; then configure MaxArraySize=3; fi
if policy no-arrays; then configure MaxArraySize=0; fi
if policy one-node; then sed -i '/^PartitionName/s/Nodes=ALL/Nodes=n1 OverSubscribe=EXCLUSIVE/' "$SLURM_CONF"; fi
if policy no-requeue || policy account; then
    configure JobSubmitPlugins=lua
    {
        echo 'function slurm_job_modify() return slurm.SUCCESS end'
        echo 'function slurm_job_submit(job)'
        if policy no-requeue; then echo 'job.requeue = 0'; fi
        if policy account; then echo 'if job.account ~= "astro" then return slurm.ESLURM_INVALID_ACCOUNT end'; fi
        echo 'return slurm.SUCCESS end'
    } >"$home/job_submit.lua"
fi
if policy no-node-sbatch; then
    # The nodes share the login node's name, so Slurm only announces the rule, and a stand-in for sbatch enforces it.
    sed -i "/^PartitionName/s/$/ AllocNodes=$(hostname -s),localhost/" "$SLURM_CONF"
    script refuse 'echo "sbatch: error: jobs cannot be submitted from compute nodes" >&2; exit 1'
    script without-sbatch "mount --bind $home/refuse $(command -v sbatch) && exec \"\$@\""
    on_nodes+=(unshare --mount "$home/without-sbatch")
fi
if policy private-nodes; then
    configure PrivateData=nodes  # which does not bind root, so another user asks
    as_user="setpriv --reuid=nobody --regid=nogroup --clear-groups"
    script bin/sinfo "exec $as_user $(command -v sinfo) \"\$@\""
    script bin/scontrol "[[ \$* != *show* ]] || set -- $as_user $(command -v scontrol) \"\$@\"" \
        "[[ \$1 == setpriv ]] || set -- $(command -v scontrol) \"\$@\"" 'exec "$@"'
fi
if policy no-gres; then
    sed -i '/^GresTypes/d; s/ Gres=gpu:2//; /^PartitionName=main/{p; s/main/gpu/; s/ Default=YES//}' "$SLURM_CONF"
    rm "$home/gres.conf"
fi
if policy no-flock; then
    cat >"$home/without-flock" <<'END'
#!/usr/bin/env python3
import ctypes, os, platform, struct, sys
flock = {"x86_64": 73, "aarch64": 32}[platform.machine()]
# A seccomp filter: load the call's number; if it is flock's, fail with errno 524; else allow the call.
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, flock), (6, 0, 0, 0x50000 | 524), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
PR_SET_SECCOMP, FILTER = 22, 2
if ctypes.CDLL(None).prctl(PR_SET_SECCOMP, FILTER, struct.pack("HP", len(steps), ctypes.addressof(code))):
    sys.exit("This kernel has no seccomp filters.")
os.execvp(sys.argv[1], sys.argv[1:])
END
    chmod 755 "$home/without-flock"
    on_login+=("$home/without-flock") on_nodes+=("$home/without-flock")
fi

(umask 077; head -c 128 /dev/urandom >"$home/munge.key")
start munged --foreground --key-file="$home/munge.key" --socket="$home/munge.sock" --pid-file="$home/munged.pid" \
    --seed-file="$home/munge.seed"
await test -S "$home/munge.sock"

if [[ $accounting ]]; then
    # As it starts, a server deletes the temporary files of any other in its tmpdir.
    store=(--datadir="$home/accounts" --tmpdir="$home" --user=root)
    mariadb-install-db --no-defaults "${store[@]}" --skip-test-db &>"$home/mariadbd.log" ||
        { cat "$home/mariadbd.log" >&2; exit 1; }
    start mariadbd --no-defaults "${store[@]}" --socket="$home/accounts.sock" \
        --bind-address=127.0.0.1 --skip-grant-tables --innodb-flush-log-at-trx-commit=0
    await mariadb-admin --no-defaults --socket="$home/accounts.sock" ping
    (umask 077; printf '%s\n' "AuthInfo=socket=$home/munge.sock" DbdHost=localhost SlurmUser=root \
        "PidFile=$home/slurmdbd.pid" StorageType=accounting_storage/mysql StorageHost=127.0.0.1 >"$home/slurmdbd.conf")
    configure AccountingStorageType=accounting_storage/slurmdbd AccountingStorageHost=127.0.0.1 \
        "AccountingStoragePass=$home/munge.sock"
    start slurmdbd -D
    await sacctmgr --noheader list cluster
fi

accounts() { sacctmgr --immediate "$@" >>"$home/sacctmgr.log"; }
if policy one-job || policy few-jobs || policy account; then accounts add cluster test; fi
if policy one-job; then accounts modify qos normal set MaxJobsPerUser=1; fi
if policy few-jobs; then accounts modify user root set MaxSubmitJobs=8; fi
if policy account; then accounts add account astro; accounts add user root account=astro; fi

start slurmctld -D
start "${on_nodes[@]}" slurmd -D -N n1
start "${on_nodes[@]}" slurmd -D -N n2
if policy one-node; then await idle 1; else await idle 2; fi
controllers+=("$SLURM_CONF")

if policy two-clusters; then
    mkdir -p "$home"/other/{state,n1}
    sed "s/=test$/=other/; s/=6817/=6827/; s/=6821/=6831/; /^NodeName=n2/d; s/ Gres=gpu:2//; /^GresTypes/d
        /munge/!s|$home|$home/other|" "$SLURM_CONF" >"$home/other/slurm.conf"
    SLURM_CONF=$home/other/slurm.conf start slurmctld -D
    SLURM_CONF=$home/other/slurm.conf start slurmd -D -N n1
    SLURM_CLUSTERS=other SLURM_CONF=$home/other/slurm.conf await scontrol ping
    SLURM_CONF=$home/other/slurm.conf await idle 1
    controllers+=("$home/other/slurm.conf")
fi

PATH=$home/bin:$PATH "${on_login[@]}" "$@"
