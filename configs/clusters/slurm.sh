#!/bin/bash
# Runs one sweep on the nodes of a SLURM job. It has NOT been run on a real SLURM cluster.
# Submit it from a shared folder, with fairsweep's environment active:
#
#   sbatch configs/clusters/slurm.sh sweeps/lambda.yaml -c configs/mine.yaml
#
# If the job runs out of time, submit it again: the sweep goes on where it stopped.
#SBATCH --job-name=fairsweep
#SBATCH --nodes=2
# Two Rays on one node would take each other's ports.
#SBATCH --exclusive
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus-per-node=2
#SBATCH --time=12:00:00
set -euo pipefail

export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off
# The token is this job's alone, and travels in the environment, not on a command line.
export RAY_AUTH_MODE=token
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN
export FAIRSWEEP_NODE_CACHE=${TMPDIR:-/tmp}/fairsweep-$SLURM_JOB_ID
# Ray's sockets lie under this, and a job's TMPDIR is often too long a path for them.
export RAY_TMPDIR=/tmp/ray-$SLURM_JOB_ID
export FAIRSWEEP_MACHINES=$SLURM_JOB_NUM_NODES
# Without this file, Ray asks three clouds' metadata services where it is.
[ -e ~/ray_bootstrap_config.yaml ] || echo 'provider: {type: local}' >~/ray_bootstrap_config.yaml

# This script runs on the job's first node. Ray finds the GPUs through CUDA_VISIBLE_DEVICES.
head=$SLURMD_NODENAME
port=$((20000 + SLURM_JOB_ID % 10000))
step=(srun --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_PER_TASK")
start=(ray start --block --disable-usage-stats --num-cpus="$SLURM_CPUS_PER_TASK")
trap 'kill $(jobs -p) 2>/dev/null' EXIT

"${step[@]}" --nodes=1 --ntasks=1 --nodelist="$head" \
  "${start[@]}" --head --port="$port" --include-dashboard=false &
for _ in $(seq 60); do
  ray status --address="$head:$port" >/dev/null 2>&1 && break
  sleep 2
done
if ((workers = SLURM_JOB_NUM_NODES - 1)); then
  "${step[@]}" --nodes="$workers" --ntasks="$workers" --exclude="$head" \
    "${start[@]}" --address="$head:$port" &
fi

fairsweep launch "$@" --address "$head:$port"
