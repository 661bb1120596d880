description: The tactile pads only, with the nodes tactile_driver and response.
arguments:
  port: {default: "", description: "The serial port of the TSF-85 hub; empty finds it by its USB ID. For FlexiTac pads, LEFT[,RIGHT]."}
  calibration: {default: "", description: "The calibration file of the pads. Without one, only the counts and C are published."}
  sensor: {default: tsf85, choices: [tsf85, flexitac], description: "The sensor type."}
  rows: {default: 0, description: "The number of rows of each FlexiTac pad. 0 takes it from the calibration, or else from the board's frames."}
  driver:
    default: taxel
    choices: [taxel, apart, robotiq]
    description: "The tactile driver: Taxel's in the process of the response node (taxel) or in its own (apart), or Robotiq's, which you start yourself (robotiq)."
  record: {default: "", new_directory: true, description: "A new directory in which to record a bag."}
  namespace: {default: "", description: "The namespace of all nodes and topics."}
  tf_prefix: {default: "", description: "The prefix of all joint names and frame names."}
parameters: {tf_prefix: $tf_prefix}
processes:
  tactile:
    if: {driver: taxel}
    parameters: &tactile_parameters {sensor: $sensor, port: $port, rows: $rows, calibration: $calibration}
  tactile_driver: {if: {driver: apart}, parameters: *tactile_parameters}
  response: {if: {driver: apart}, parameters: *tactile_parameters}
  tactile_robotiq: {if: {driver: robotiq}, parameters: *tactile_parameters}
  recorder:
    unless: {record: ""}
    taxel: [record, --resume, --wait-s, "60", --namespace, $namespace, --, $record]
