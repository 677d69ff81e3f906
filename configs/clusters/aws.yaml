# An autoscaling GPU cluster on AWS: a small head, and spot workers that scale to zero.
# It passes Ray's schema, and has NOT been run. It costs money until `ray down`.
#
#   pip install boto3 build && python -m build --wheel     # the wheel that the nodes install
#   ray up configs/clusters/aws.yaml
#   fairsweep launch SWEEP --address configs/clusters/aws.yaml --set store=s3://BUCKET/store
#
# Replace each YOUR_ value. The instance profile needs access to the bucket, and on the head the
# rights that Ray's autoscaler needs, so that no key is ever copied.
cluster_name: fairsweep-aws
max_workers: 16
idle_timeout_minutes: 5
# The head hands its token to the workers, which older versions of Ray do not do by themselves.
cluster_synced_files: [~/.ray/auth_token]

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
      ImageId: YOUR_AMI
      IamInstanceProfile: {Name: YOUR_INSTANCE_PROFILE}
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, VolumeType: gp3}}

file_mounts:
  ~/wheel: dist

setup_commands:
  - test -d ~/env || python3 -m venv ~/env
  - grep -q env/bin/activate ~/.bashrc || echo 'source ~/env/bin/activate' >> ~/.bashrc
  - pip install --quiet boto3 "$(ls ~/wheel/fairsweep-*.whl | tail -1)[s3]"
  # Every node reads the images from the same path.
  - sudo install -d -o ubuntu /data && aws s3 sync --quiet s3://YOUR_BUCKET/data /data

head_start_ray_commands:
  - ray stop
  - (umask 077; ray get-auth-token --generate >/dev/null)
  - >-
    export RAY_AUTH_MODE=token;
    export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off; ulimit -n 65536;
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
