"""Run a sweep on Dask workers that SLURM starts. Needs the dask extra and dask-jobqueue."""

from pathlib import Path

from dask_jobqueue import SLURMCluster

import biconjugate as bc

# A process for each core, so that Gymnasium environments use them all too.
with SLURMCluster(cores=8, processes=8, memory="8GB", walltime="03:00:00") as cluster:
    cluster.scale(jobs=16)
    bc.run(Path(__file__).with_name("sweep.toml"), out="results/sweep", scheduler=cluster)

print(bc.report("results/sweep"))
