#!/usr/bin/env bash
# A sweep as a Slurm job array, and a job that merges its shards once all have succeeded:
#
#     sbatch --array=1-8 sweep.sbatch FOLDER MODEL [SWEEP OPTIONS...]
#
# Or a quantize, whose shards score the layers for a budget, or round those of a preset or plan.
# That last job then also writes the model:
#
#     sbatch --array=1-8 sweep.sbatch FOLDER quantize MODEL -o OUT [QUANTIZE OPTIONS...]
#
# FOLDER must be on a filesystem that all nodes share. The result is FOLDER/history.db.
# After a failure, submit the same line again: each shard resumes where it stopped.
#SBATCH --job-name=ptqlens
#SBATCH --array=1-4
#SBATCH --cpus-per-task=8
#SBATCH --mem=8G
#SBATCH --time=4:00:00
set -euo pipefail

folder=${1:?usage: sbatch --array=1-N sweep.sbatch FOLDER [quantize] MODEL [OPTIONS...]}
shift
command=sweep
if [ "${1:-}" = quantize ]; then
    command=quantize
    shift
fi
export PTQLENS=${PTQLENS:-ptqlens}
shard=$SLURM_ARRAY_TASK_ID shards=$SLURM_ARRAY_TASK_COUNT
if [ "$SLURM_ARRAY_TASK_MIN-$SLURM_ARRAY_TASK_MAX" != "1-$shards" ]; then
    echo "the array must be 1-N" >&2
    exit 2
fi

work=("$PTQLENS" "$command" "$@" --threads "$SLURM_CPUS_PER_TASK" --cache "$folder/cache")

if [ "$shard" -eq 1 ]; then
    merge=("$PTQLENS" history merge --db "$folder/history.db")
    for i in $(seq "$shards"); do merge+=("$folder/shard-$i.db"); done
    last=${merge[*]@Q} resources=(--time=10)
    if [ "$command" = quantize ]; then
        # Shards that only round leave no history: their work is in the cache.
        last="[ ! -e ${folder@Q}/shard-1.db ] || $last"
        last+=" && ${work[*]@Q} --db ${folder@Q}/history.db"
        limit=$(squeue --noheader --format=%l --jobs="${SLURM_ARRAY_JOB_ID}_1")
        resources=(--time="$limit" --cpus-per-task="$SLURM_CPUS_PER_TASK")
        resources+=(${SLURM_MEM_PER_NODE:+"--mem=$SLURM_MEM_PER_NODE"})
    fi
    printf '#!/usr/bin/env bash\n%s\n' "$last" |
        sbatch --job-name=ptqlens-merge "${resources[@]}" --partition="$SLURM_JOB_PARTITION" \
            --dependency="afterok:$SLURM_ARRAY_JOB_ID" --kill-on-invalid-dep=yes
fi

# SQLite's WAL mode cannot be shared between machines, so each shard has a history of its own.
exec "${work[@]}" --shard "$shard/$shards" --db "$folder/shard-$shard.db"
