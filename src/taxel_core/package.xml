<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>taxel_core</name>
  <version>0.2.0</version>
  <description>Pad layouts, the response model, tactile representations, calibration and policy bundles. PyTorch and msgspec come from pip.</description>
  <maintainer email="maintainers@taxel.invalid">The Taxel maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-yaml</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
