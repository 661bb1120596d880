"""`taxel hil` with emulators as the real devices, without and with injected errors.

python bench/hil_check.py [CASE ...]
"""

import argparse
import subprocess
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from measurement import TAXEL_COMMAND

from taxel_core.calibration import Calibration
from taxel_core.config.resources import get_emulated_calibration_path
from taxel_ros.bringup.processes import Graph, use_private_domain
from taxel_ros.client import GraphClient
from taxel_tools import cli

GRIPPER_LATENCY_S = 0.1
ARM_LATENCY_S = 0.02


@dataclass(frozen=True)
class HilCase:
    real_devices: tuple[str, ...]
    gain_scale: float = 1.0
    extra_latency_s: float = 0.0


CASES = {
    "none": HilCase(()),
    "pads": HilCase(("pads",)),
    "gripper": HilCase(("gripper",)),
    "arm": HilCase(("arm",)),
    "all": HilCase(("pads", "gripper", "arm")),
    "calibration": HilCase(("pads", "gripper"), gain_scale=1.25),
    "latency": HilCase(("pads", "gripper", "arm"), extra_latency_s=0.1),
}


def start_emulator(stack: ExitStack, gripper_latency_s: float) -> dict[str, str]:
    """Start `taxel emulate`, and return the profile arguments of the command that it prints."""
    argv = ["emulate", "--gripper", "modbus", "--gripper-latency-s", str(gripper_latency_s)]
    emulator = subprocess.Popen([*TAXEL_COMMAND, *argv], stdout=subprocess.PIPE, text=True)
    stack.callback(emulator.terminate)
    emulator.stdout.readline()
    return dict(token.split(":=") for token in emulator.stdout.readline().split()[3:])


def run_case(case: HilCase) -> int:
    """Return the exit status of `taxel hil`."""
    with use_private_domain(), ExitStack() as stack:
        ports = start_emulator(stack, GRIPPER_LATENCY_S + case.extra_latency_s)
        calibration = Calibration.load(get_emulated_calibration_path())
        calibration_path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "pads.yaml"
        replace(calibration, beta=case.gain_scale * calibration.beta).save(calibration_path)
        arguments_by_device = {
            "pads": {"pads": "real", "port": ports["port"], "calibration": str(calibration_path)},
            "gripper": {"gripper": "modbus", "gripper_address": ports["gripper_address"]},
            "arm": {"arm": "emulator"},
        }
        arguments = {}
        for device in case.real_devices:
            arguments |= arguments_by_device[device]
        stack.enter_context(Graph("hil", arguments))
        with GraphClient() as client:

            def is_ready() -> bool:
                return bool(client.policy.task) and not client.tactile.fault and not client.arm.start_fault

            client.wait_for(is_ready, 60, "the graph did not become ready")
            client.sleep(2)
            if case.extra_latency_s:
                client.set("arm_emulator", latency_s=ARM_LATENCY_S + case.extra_latency_s)
        return cli.main(["hil"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)} (default: every case)")
    for name in parser.parse_args().cases or CASES:
        print(f"# {name}", flush=True)
        print(f"exit status {run_case(CASES[name])}", flush=True)


if __name__ == "__main__":
    main()
