# Worker jobs on SLURM. It needs: pip install dask-jobqueue
#   bigclust run DATA -o OUT --cluster cluster_configs/slurm.yaml
# The scheduler runs where the command does. To keep it off the login node, see workflows/run.sbatch.
format_version: 1
kind: slurm
jobs: 8                # one worker each; work starts with the first, and one that ends is replaced
cores: 16              # for each job
memory: 32GB           # for each job
walltime: "08:00:00"   # keep the quotes
# partition: compute
# account: inspection
# interface: ib0                     # the network to use, on all nodes
# address: 10.0.0.1                  # of this machine, if the nodes reach it by another network
# shared_folder: ~/.cache/bigclust   # for the jobs' TLS keys and logs; all nodes must see it
# setup: ["module load python"]      # shell lines that run before each worker
# sbatch_options: ["--qos=long"]
