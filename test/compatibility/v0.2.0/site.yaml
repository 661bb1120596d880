model: bundle.pt
calibration: emulated_pads.yaml
seed: 135
scripts:
  grasp-force: [start, wait: 2.0, stop]
