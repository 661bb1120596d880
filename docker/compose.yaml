# docker compose -f docker/compose.yaml run --rm demo
# docker compose -f docker/compose.yaml run --rm robot ros2 launch taxel_bringup real.launch.py calibration:=pads.yaml
x-taxel: &taxel
  image: taxel:${ROS_DISTRO:-jazzy}
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      ROS_DISTRO: ${ROS_DISTRO:-jazzy}
  init: true
  working_dir: /data

services:
  demo:
    <<: *taxel
    network_mode: none
    volumes: ["../runs:/data/runs"]

  robot:
    <<: *taxel
    command: [ros2, launch, taxel_bringup, sensor.launch.py]
    network_mode: host # The arm connects back to the driver.
    ipc: host
    environment: [ROS_DOMAIN_ID, ROS_HOME=/data/runs/ros]
    volumes: ["..:/data", "/dev:/dev"] # All of /dev, so that a hub is found again after reconnection.
    device_cgroup_rules: ["c 166:* rw", "c 188:* rw"] # ttyACM and ttyUSB.
    ulimits: {rtprio: 99, memlock: -1} # Real-time priority, for the control path and ur_robot_driver.
    cap_add: [SYS_NICE]
