# The controllers that launch/robotiq_driver.launch.py starts. The wildcards match any namespace.
/**/controller_manager:
  ros__parameters:
    update_rate: 100  # Hz, the rate at which the driver polls the gripper.
    joint_state_broadcaster: {type: joint_state_broadcaster/JointStateBroadcaster}
    robotiq_gripper_controller: {type: parallel_gripper_action_controller/GripperActionController}
    robotiq_activation_controller: {type: robotiq_controllers/RobotiqActivationController}

/**/robotiq_gripper_controller:
  ros__parameters:
    joint: robotiq_85_left_knuckle_joint
    allow_stalling: true
    # Without these two, the speed and the current of a goal do not reach the gripper.
    max_velocity_interface: robotiq_85_left_knuckle_joint/set_gripper_max_velocity
    max_effort_interface: robotiq_85_left_knuckle_joint/set_gripper_max_effort
