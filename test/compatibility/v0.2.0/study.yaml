conditions:
  light: {target_force_n: 6}
masks: [GF, F]
repeats: 1
