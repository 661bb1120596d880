format_version: 1
gripper_latency_s: 0.11
gripper_dead_band_ticks: 0
gripper_stroke_scale: 1.01
arm_latency_s: 0.04
