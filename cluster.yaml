# `ray up cluster.yaml` starts Ray on these machines, and `fairsweep launch` in this folder then
# uses it. `ray down cluster.yaml` ends it. As written, the cluster is this machine alone.
# Each machine needs sshd and rsync, and fairsweep on the PATH that its ~/.bashrc sets.
# With more than one, set `store:` in the config to a shared folder or a URL. See docs/cluster.md.
cluster_name: fairsweep

provider:
  type: local
  head_ip: 127.0.0.1    # with workers: the address at which they reach the head
  worker_ips: []        # such as [10.0.0.11, 10.0.0.12]

auth:
  ssh_user: root        # your login on the machines; `fairsweep init` fills it in
  # ssh_private_key: ~/.ssh/fairsweep    # `ray up` copies it to the head, which starts the workers

# Ray 2.61 hands its token to the workers. With an older Ray, run `ray get-auth-token --generate`
# and take the # off the next line.
# file_mounts: {~/.ray/auth_token: ~/.ray/auth_token}

setup_commands:
  - >-
    command -v fairsweep >/dev/null ||
    { echo "fairsweep is not on the PATH of $(hostname). Activate its environment in ~/.bashrc."; exit 1; }

# Ray's newer autoscaler would leave one worker out. A head without workers stays on loopback.
# At Ray's own niceness of 15, trials would stand still beside any other program.
head_start_ray_commands:
  - ray stop
  - (umask 077; ray get-auth-token --generate >/dev/null)
  - >-
    export RAY_AUTH_MODE=token RAY_worker_niceness=0;
    export RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off;
    if grep -q '"worker_ips": \[\]' ~/ray_bootstrap_config.yaml;
    then export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0; fi;
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - >-
    RAY_AUTH_MODE=token RAY_worker_niceness=0
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
