# The emulated FlexiTac pads. No source gives counts per newton: all of this is assumed.
format_version: 1
sensor: flexitac
rows: 12
k_v: {left: 1.04, right: 0.95}
m: 0.5
sigma_mm: [1.0, 1.0]
noise_counts: 1.0
rest_counts: {left: 22, right: 27}
emulated: true
