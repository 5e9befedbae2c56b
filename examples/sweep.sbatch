#!/bin/bash
# A sweep as a SLURM job array. Submit it twice: the second array finishes what the time limit cut
# short, and evaluates the winners of a two-stage study.
#
#   first=$(sbatch --parsable examples/sweep.sbatch)
#   sbatch --dependency=afterany:$first examples/sweep.sbatch
#
#SBATCH --array=0-15
#SBATCH --cpus-per-task=8
#SBATCH --mem=4G
#SBATCH --time=03:00:00

# N is written out because SLURM's own count shrinks when only some tasks are submitted again.
# With exec, the warning that SLURM sends at the time limit reaches the sweep, which then saves.
exec biconjugate run examples/sweep.toml --out results/sweep --shard "$SLURM_ARRAY_TASK_ID/16"
