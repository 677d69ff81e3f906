# An autoscaling GPU cluster on AWS: a small head, and spot workers that scale to zero.
# It has NOT been run on AWS, only with Ray's stand-in for a cloud.
# It costs money until `ray down`.
#
#   pip install boto3 build && python -m build --wheel     # the wheel that the nodes install
#   ray up configs/clusters/aws.yaml
#   fairsweep launch SWEEP --address configs/clusters/aws.yaml --set store=s3://BUCKET/store
#
# Replace each YOUR_ value. The instance profile needs access to the bucket, and on the head the
# rights that Ray's autoscaler needs, so that no key is ever copied. The security group should admit
# all traffic from itself, and port 22 from your address. Without one, Ray opens port 22 to all.
cluster_name: fairsweep-aws
max_workers: 18
idle_timeout_minutes: 5
# The head hands the workers the versions that it installed.
cluster_synced_files: [~/versions.txt]

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}    # it plans, and keeps the workspace and MLflow
    node_config:
      InstanceType: m6i.xlarge
      SecurityGroupIds: [YOUR_SECURITY_GROUP]
      ImageId: YOUR_AMI    # Ubuntu, with an NVIDIA driver and Python 3.11 or later
      IamInstanceProfile: {Name: YOUR_INSTANCE_PROFILE}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, VolumeType: gp3}}
  gpu_spot:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      SecurityGroupIds: [YOUR_SECURITY_GROUP]
      ImageId: YOUR_AMI
      IamInstanceProfile: {Name: YOUR_INSTANCE_PROFILE}
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, VolumeType: gp3}}
  cpu_spot:                # or head refits and measuring would start machines with a GPU
    min_workers: 0
    max_workers: 2
    resources: {CPU: 16}
    node_config:
      InstanceType: m6i.4xlarge
      SecurityGroupIds: [YOUR_SECURITY_GROUP]
      ImageId: YOUR_AMI
      IamInstanceProfile: {Name: YOUR_INSTANCE_PROFILE}
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, VolumeType: gp3}}

file_mounts:
  ~/wheel: dist
  # Ray 2.61 hands its token to the workers. With an older Ray, run `ray get-auth-token --generate`
  # and take the # off the next line.
  # ~/.ray/auth_token: ~/.ray/auth_token

setup_commands:
  - test -d ~/env || python3 -m venv ~/env
  - grep -q env/bin/activate ~/.bashrc || echo 'source ~/env/bin/activate' >> ~/.bashrc
  - sudo install -d -o ubuntu /data

# Only the head chooses versions: a worker that starts after a release of Ray could not join.
head_setup_commands:
  - ~/env/bin/pip install --quiet boto3 "$(ls ~/wheel/fairsweep-*.whl | tail -1)[s3]"
  - ~/env/bin/pip freeze --exclude fairsweep > ~/versions.txt
  # Every node reads the images from the same path.
  - &fetch_data >-
    ~/env/bin/python -c 'import fsspec;
    fsspec.filesystem("s3").get("YOUR_BUCKET/data/", "/data/", recursive=True)'

worker_setup_commands:
  - ~/env/bin/pip install --quiet --no-deps -r ~/versions.txt "$(ls ~/wheel/fairsweep-*.whl | tail -1)"
  - *fetch_data

# Ray's older autoscaler is the one that fairsweep is tested with.
head_start_ray_commands:
  - ray stop
  - (umask 077; ray get-auth-token --generate >/dev/null)
  - >-
    export RAY_AUTH_MODE=token RAY_enable_autoscaler_v2=0;
    export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off; ulimit -n 65536;
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
