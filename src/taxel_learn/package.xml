<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>taxel_learn</name>
  <version>0.2.0</version>
  <description>The Tactile Gated Policy, with its training, export and evaluation. rsl-rl comes from pip.</description>
  <maintainer email="maintainers@taxel.invalid">The Taxel maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>taxel_core</exec_depend>
  <exec_depend>taxel_sim</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
