# Needs the `slurm` extra, and a working directory that the nodes share. Add your own
# `default-resources: {slurm_account: ..., slurm_partition: ...}` where the cluster asks for them.
executor: slurm
jobs: 100
latency-wait: 60
