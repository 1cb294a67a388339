# One machine, of which bigclust may use a part:
#   bigclust run DATA -o OUT --cluster cluster_configs/local.yaml
format_version: 1
kind: local
workers: 4     # threads; omit it for one on each core
memory: 8GB    # in total; omit it for all that the machine or its cgroup has
