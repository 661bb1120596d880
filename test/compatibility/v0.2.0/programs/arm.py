from taxel_ros.client import GraphClient

with GraphClient() as robot:
    robot.shift_arm([0.0, 0.05, 0.0])  # Or your own MoveIt motion.
    robot.set("policy", target_pose=[-0.49, -0.08, 0.25, 2.2214, 2.2214, 0.0], mask="GC")
    print(robot.run_skill())  # "succeeded". Any other end raises TaxelError with its cause.
    robot.shift_arm([0.0, 0.0, 0.03])
