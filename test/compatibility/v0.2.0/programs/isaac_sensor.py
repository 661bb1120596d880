from taxel_sim.isaac.sensor_cfg import TactileSensorCfg

touch = TactileSensorCfg(
    prim_path="{ENV_REGEX_NS}/Robot/gripper_base",
    pads=("{ENV_REGEX_NS}/Robot/left_pad", "{ENV_REGEX_NS}/Robot/right_pad"),
    objects=["{ENV_REGEX_NS}/Object"],
    calibration="pads.yaml",
)
