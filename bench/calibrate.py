"""Time and memory of `taxel calibrate`, on the test table and on synthetic bags of the paper's protocol.

    python bench/calibrate.py [--repeats 1 10]

A bag of one repeat lasts 30 minutes, with counts and a reference force at 500 Hz.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from measurement import TAXEL_COMMAND, measure_command

from taxel_core.calibration import Calibration
from taxel_core.calibration.protocols import build_paper_protocol

TEST_DIRECTORY = Path(__file__).parents[1] / "test"
sys.path.insert(0, str(TEST_DIRECTORY))

from support.synthetic import GroundTruth, RecordingSimulator, compute_parameter_errors, write_bag  # noqa: E402


def measure_calibration(label: str, input_path: Path, output_path: Path) -> Calibration:
    measure_command(label, *TAXEL_COMMAND, "calibrate", input_path, "-o", output_path, "--force")
    return Calibration.load(output_path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, nargs="*", default=[1])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory) / "pads.yaml"
        measure_calibration("table of 344 contacts", TEST_DIRECTORY / "data" / "calibration_session.csv", output_path)
        for repeat_count in arguments.repeats:
            truth = GroundTruth()
            presses = truth.simulate_presses(build_paper_protocol() * repeat_count)
            simulator = RecordingSimulator(rate_hz=500, force_rate_hz=500, hold_s=3.0, rest_s=1.6)
            bag_path = write_bag(Path(directory) / f"bag{repeat_count}", simulator.generate_messages(presses))
            minutes = presses[-1].row * simulator.period_s / 60
            calibration = measure_calibration(f"bag of {minutes:.0f} minutes", bag_path, output_path)
            errors = compute_parameter_errors(calibration, truth.params, truth.beta)
            print("  errors: σ {:.1%}, η {:.3f}, γ {:.3f}, β {:.1%}".format(*errors))


if __name__ == "__main__":
    main()
