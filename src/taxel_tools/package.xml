<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>taxel_tools</name>
  <version>0.2.0</version>
  <description>The taxel command and its reports.</description>
  <maintainer email="maintainers@taxel.invalid">The Taxel maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>taxel_core</exec_depend>
  <exec_depend>taxel_devices</exec_depend>
  <exec_depend>taxel_sim</exec_depend>
  <exec_depend>taxel_learn</exec_depend>
  <exec_depend>taxel_ros</exec_depend>
  <exec_depend>python3-jinja2</exec_depend>
  <exec_depend>python3-matplotlib</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
