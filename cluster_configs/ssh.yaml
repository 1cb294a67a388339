# One worker on each host. The scheduler runs on this machine:
#   bigclust run DATA -o OUT --cluster cluster_configs/ssh.yaml
# ssh must log in without a prompt, and every host must reach DATA and OUT by the same paths or URLs.
format_version: 1
kind: ssh
address: head.example.org          # this machine, as the hosts know it
hosts: [node1.example.org, node2.example.org]   # names from ~/.ssh/config and user@host work too
python: /opt/bigclust/bin/python   # on the hosts; omit it for the same path as here
threads: 16                        # on each host; omit it for one on each core
memory: 32GB                       # on each host; omit it for all
# ssh_options: ["-p", "2222"]
