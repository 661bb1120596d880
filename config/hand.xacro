<?xml version="1.0"?>
<!-- A 2F-85 with TSF-85 pads, for RViz and MoveIt: primitive shapes, the pad frames, the tool centre and the payload. -->
<robot xmlns:xacro="http://wiki.ros.org/xacro">
  <xacro:macro name="taxel_shape" params="xyz rpy:='0 0 0' rgba:='0.2 0.2 0.22 1' *geometry">
    <visual>
      <origin xyz="${xyz}" rpy="${rpy}"/>
      <geometry><xacro:insert_block name="geometry"/></geometry>
      <material name=""><color rgba="${rgba}"/></material>
    </visual>
    <collision>
      <origin xyz="${xyz}" rpy="${rpy}"/>
      <geometry><xacro:insert_block name="geometry"/></geometry>
    </collision>
  </xacro:macro>

  <!-- The linkage is a parallelogram: the fingertip joint rotates by the knuckle's angle in the opposite direction. -->
  <xacro:macro name="taxel_finger" params="tf_prefix side yaw">
    <xacro:property name="finger" value="${tf_prefix}robotiq_85_${side}"/>
    <xacro:property name="driven" value="${tf_prefix}robotiq_85_left_knuckle_joint"/>
    <joint name="${finger}_knuckle_joint" type="revolute">
      <parent link="${tf_prefix}robotiq_85_base_link"/>
      <child link="${finger}_knuckle_link"/>
      <origin xyz="${0.0306 * cos(yaw)} 0 0.0549" rpy="0 0 ${yaw}"/>
      <axis xyz="0 -1 0"/>
      <limit lower="0" upper="0.8" effort="50" velocity="1.4"/>
      <xacro:if value="${side == 'right'}"><mimic joint="${driven}"/></xacro:if>
    </joint>
    <link name="${finger}_knuckle_link">
      <xacro:taxel_shape xyz="${0.03715 / 2} 0 ${0.04342 / 2}" rpy="0 ${atan2(0.03715, 0.04342)} 0">
        <box size="0.018 0.035 0.057"/>
      </xacro:taxel_shape>
    </link>
    <joint name="${finger}_finger_tip_joint" type="revolute">
      <parent link="${finger}_knuckle_link"/>
      <child link="${finger}_finger_tip_link"/>
      <origin xyz="0.03715 0 0.04342"/>
      <axis xyz="0 1 0"/>
      <limit lower="0" upper="0.8" effort="50" velocity="1.4"/>
      <mimic joint="${driven}"/>
    </joint>
    <link name="${finger}_finger_tip_link">
      <xacro:taxel_shape xyz="-0.007 0 0.012"><box size="0.024 0.027 0.036"/></xacro:taxel_shape>
    </link>
    <!-- The x, y and z axes of a pad frame are u, v and the pad's normal. -->
    <joint name="${tf_prefix}${side}_pad_joint" type="fixed">
      <parent link="${finger}_finger_tip_link"/>
      <child link="${tf_prefix}${side}_pad"/>
      <origin xyz="-0.02525 0 0.03408" rpy="${-pi / 2} 0 ${pi / 2}"/>
    </joint>
    <link name="${tf_prefix}${side}_pad">
      <xacro:taxel_shape xyz="0 0 -0.005" rgba="0.12 0.37 0.66 1"><box size="0.025 0.04 0.01"/></xacro:taxel_shape>
    </link>
  </xacro:macro>

  <!-- The payload is that of the whole hand, including its coupling. Measure yours with the teach pendant's wizard. -->
  <xacro:macro name="taxel_hand" params="parent tf_prefix:='' coupling_m:=0.011 turn_deg:=0 mass_kg:=1.0 centre_m:=0.05">
    <joint name="${tf_prefix}robotiq_85_base_joint" type="fixed">
      <parent link="${parent}"/>
      <child link="${tf_prefix}robotiq_85_base_link"/>
      <origin xyz="0 0 ${coupling_m}" rpy="0 0 ${radians(turn_deg)}"/>
    </joint>
    <link name="${tf_prefix}robotiq_85_base_link">
      <inertial>
        <origin xyz="0 0 ${centre_m}"/>
        <mass value="${mass_kg}"/>
        <inertia ixx="${0.0016 * mass_kg}" iyy="${0.0021 * mass_kg}" izz="${0.001 * mass_kg}" ixy="0" ixz="0" iyz="0"/>
      </inertial>
      <xacro:taxel_shape xyz="0 0 ${(0.075 - coupling_m) / 2}">
        <cylinder radius="0.0375" length="${0.075 + coupling_m}"/>
      </xacro:taxel_shape>
    </link>
    <xacro:taxel_finger tf_prefix="${tf_prefix}" side="left" yaw="0"/>
    <xacro:taxel_finger tf_prefix="${tf_prefix}" side="right" yaw="${pi}"/>
    <joint name="${tf_prefix}tool_centre_joint" type="fixed">
      <parent link="${tf_prefix}robotiq_85_base_link"/>
      <child link="${tf_prefix}tool_centre"/>
      <origin xyz="0 0 0.1453"/>
    </joint>
    <link name="${tf_prefix}tool_centre"/>
  </xacro:macro>
</robot>
