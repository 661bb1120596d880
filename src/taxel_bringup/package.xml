<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>taxel_bringup</name>
  <version>0.2.0</version>
  <description>Launch files, profiles and trained models.</description>
  <maintainer email="maintainers@taxel.invalid">The Taxel maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>taxel_ros</exec_depend>
  <exec_depend>taxel_tools</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>ur_robot_driver</exec_depend>
  <exec_depend>xacro</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
