"""Start Robotiq's ros2_control driver in its own namespace, for `gripper:=action`. The gripper activates at once.

Robotiq's launch file names `/controller_manager` and publishes `/robot_description`, as that of ur_robot_driver does.
"""

from launch.actions import DeclareLaunchArgument
from launch.substitutions import Command, LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import FindPackageShare

from launch import LaunchDescription

CONTROLLER_NAMES = ("joint_state_broadcaster", "robotiq_gripper_controller", "robotiq_activation_controller")


def generate_launch_description() -> LaunchDescription:
    namespace = LaunchConfiguration("namespace")
    xacro_path = PathJoinSubstitution(
        [FindPackageShare("robotiq_description"), "urdf/robotiq_2f_85_gripper.urdf.xacro"]
    )
    controllers_path = PathJoinSubstitution([FindPackageShare("taxel_bringup"), "config/robotiq_controllers.yaml"])
    urdf = Command(["xacro '", xacro_path, "' use_fake_hardware:=false com_port:=", LaunchConfiguration("com_port")])

    state_publisher = Node(
        package="robot_state_publisher",
        executable="robot_state_publisher",
        namespace=namespace,
        parameters=[{"robot_description": ParameterValue(urdf, value_type=str)}],
        # This description mounts the gripper on `world`, so its frames must stay out of the robot's tree.
        remappings=[("/tf", "tf"), ("/tf_static", "tf_static")],
    )
    controller_manager = Node(
        package="controller_manager",
        executable="ros2_control_node",
        namespace=namespace,
        parameters=[controllers_path],
        output="screen",
    )
    spawner = Node(
        package="controller_manager",
        executable="spawner",
        namespace=namespace,
        arguments=[*CONTROLLER_NAMES, "--controller-manager", "controller_manager", "--param-file", controllers_path],
        output="screen",
    )
    declarations = [
        DeclareLaunchArgument("namespace", default_value="robotiq", description="The namespace of the driver."),
        DeclareLaunchArgument("com_port", default_value="/dev/ttyUSB0", description="The gripper's serial port."),
    ]
    return LaunchDescription([*declarations, state_publisher, controller_manager, spawner])
