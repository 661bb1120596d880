# The initial joint positions of the driver's mock hardware, in radians.
# The driver's default is a singular, fully extended pose, from which no linear motion can start.
shoulder_pan_joint: 0.0
shoulder_lift_joint: -1.5708
elbow_joint: 1.5708
wrist_1_joint: -1.5708
wrist_2_joint: -1.5708
wrist_3_joint: 0.0
