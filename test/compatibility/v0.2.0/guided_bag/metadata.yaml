rosbag2_bagfile_information:
  version: 8
  storage_identifier: mcap
  starting_time:
    nanoseconds_since_epoch: 1799326653679864738
  duration:
    nanoseconds: 6395290786
  message_count: 3737
  topics_with_message_count:
  - topic_metadata:
      name: /tactile/status
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: "- avoid_ros_namespace_conventions: false\n  deadline:\n\
        \    nsec: 0\n    sec: 0\n  depth: 1\n  durability: 1\n  history: 1\n  lifespan:\n\
        \    nsec: 0\n    sec: 0\n  liveliness: 1\n  liveliness_lease_duration:\n\
        \    nsec: 0\n    sec: 0\n  reliability: 1\n"
      type_description_hash: RIHS01_df668c740482bbd48fb39d76a70dfd4bd59db1288021743503259e948f6b1a18
    message_count: 2
  - topic_metadata:
      name: /tactile/source
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: "- avoid_ros_namespace_conventions: false\n  deadline:\n\
        \    nsec: 0\n    sec: 0\n  depth: 1\n  durability: 1\n  history: 1\n  lifespan:\n\
        \    nsec: 0\n    sec: 0\n  liveliness: 1\n  liveliness_lease_duration:\n\
        \    nsec: 0\n    sec: 0\n  reliability: 1\n"
      type_description_hash: RIHS01_df668c740482bbd48fb39d76a70dfd4bd59db1288021743503259e948f6b1a18
    message_count: 1
  - topic_metadata:
      name: /tactile/counts
      type: sensor_msgs/msg/Image
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: RIHS01_d31d41a9a4c4bc8eae9be757b0beed306564f7526c88ea6a4588fb9582527d47
    message_count: 3199
  - topic_metadata:
      name: /calibration/force
      type: std_msgs/msg/Float64
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: RIHS01_705ba9c3d1a09df43737eb67095534de36fd426c0587779bda2bc51fe790182a
    message_count: 533
  - topic_metadata:
      name: /calibration/contact
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: RIHS01_df668c740482bbd48fb39d76a70dfd4bd59db1288021743503259e948f6b1a18
    message_count: 2
  compression_format: ''
  compression_mode: ''
  relative_file_paths:
  - guided_bag_0.mcap
  files:
  - path: guided_bag_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1799326653679864738
    duration:
      nanoseconds: 6395290786
    message_count: 3737
  custom_data: null
  ros_distro: ''
