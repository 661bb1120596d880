format_version: 1
sensor: flexitac
rows: 12
k_v: {left: 1.04, right: 0.95}
m: 0.55
sigma_mm: [1.0, 1.0]
noise_counts: 1.0
orientation:
  left_finger: 1
  flip_rows: [true, false]
  flip_columns: [false, true]
