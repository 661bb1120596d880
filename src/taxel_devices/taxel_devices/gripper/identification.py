"""Identification of a gripper's latency, dead band and stroke, from small motions at the lowest speed and current."""

from collections.abc import Callable
from typing import Self

import numpy as np

from taxel_core.contacts import PAD_STIFFNESS_N_PER_MM
from taxel_core.errors import DeviceError
from taxel_core.faults import FaultCode
from taxel_core.gripper_geometry import CLOSED_TICK, OPEN_TICK, compute_opening_mm
from taxel_devices.gripper.drive import create_release_command
from taxel_devices.gripper.ratings import compute_stall_force_n
from taxel_devices.gripper.registers import NOT_ACTIVATED_FAULT, CommandRegisters, GripperLink

STEP_TICKS = 12
_STEP_COUNT = 6
_MIN_FIT_POSITIONS = 3
_MAX_DEAD_BAND_TICKS = 5
_START_TIMEOUT_S = 0.6  # From the command to the first movement.
_REST_DURATION_S = 0.15
_MOTION_TIMEOUT_S = 10.0


class GripperIdentifier:
    """Measures a gripper whose fingers are open and empty. Use it as a context manager, which stops the fingers.

    Args:
        link: The transport to the gripper.
        now_s: Any monotonic clock.

    Raises:
        DeviceError: If the gripper is not activated, or its fingers are not open.
    """

    def __init__(self, link: GripperLink, now_s: Callable[[], float]) -> None:
        self._link = link
        self._now_s = now_s
        self._status = link.exchange(None)
        if not self._status.is_ready:
            raise DeviceError.from_fault(NOT_ACTIVATED_FAULT)
        if self._status.position_ticks > OPEN_TICK + STEP_TICKS:
            message = "the fingers are not open, and may hold an object; run `taxel gripper open`"
            raise DeviceError(message, FaultCode.DEVICE_BUSY)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._link.exchange(CommandRegisters(go=False))

    def measure_latency_s(self) -> float:
        """Measure the median time from a command to the start of the motion.

        For each step, a line is fitted to travel against time and extrapolated back to zero travel.

        Raises:
            DeviceError: If fewer than half of the steps have enough intermediate positions.
        """
        latencies_s = []
        for step_index in range(_STEP_COUNT):
            start_ticks = self._status.position_ticks
            target_ticks = OPEN_TICK + STEP_TICKS if step_index % 2 == 0 else OPEN_TICK
            times_s, positions_ticks = self._record_motion(target_ticks)
            travel_ticks = np.abs(positions_ticks - start_ticks)
            is_moving = (travel_ticks > 0) & (travel_ticks < travel_ticks[-1])
            if len(set(travel_ticks[is_moving])) >= _MIN_FIT_POSITIONS:
                slope, intercept = np.polyfit(times_s[is_moving], travel_ticks[is_moving], 1)
                latencies_s.append(-intercept / slope)
        if len(latencies_s) < _STEP_COUNT / 2:
            message = "the fingers do not track their target, or the position rate is too low to measure the latency"
            raise DeviceError(message, FaultCode.TRACKING_FAILURE)
        return float(np.median(latencies_s))

    def measure_dead_band_ticks(self) -> int:
        """Measure the largest step from rest that causes no motion.

        Raises:
            DeviceError: If the dead band is wider than `_MAX_DEAD_BAND_TICKS`.
        """
        start_ticks = self._status.position_ticks
        max_step_ticks = _MAX_DEAD_BAND_TICKS + 1
        for step_ticks in range(1, max_step_ticks + 1):
            _, positions_ticks = self._record_motion(start_ticks + step_ticks)
            if positions_ticks[-1] != start_ticks:
                self._record_motion(OPEN_TICK)
                return step_ticks - 1
        raise DeviceError(f"the fingers ignore steps of {max_step_ticks} ticks", FaultCode.TRACKING_FAILURE)

    def measure_stroke_scale(self, block_mm: float) -> float:
        """Measure the ratio of true to nominal travel, by closing on a rigid block of width `block_mm` until stall.

        Raises:
            DeviceError: If the fingers close without contact.
        """
        _, positions_ticks = self._record_motion(CLOSED_TICK)
        has_stalled = self._status.is_stalled
        self._record_command(create_release_command(OPEN_TICK))
        if not has_stalled:
            raise DeviceError("the fingers closed without contact with the block", FaultCode.NO_OBJECT)
        pad_compression_mm = 2 * compute_stall_force_n(0) / PAD_STIFFNESS_N_PER_MM
        true_travel_mm = compute_opening_mm(OPEN_TICK) - (block_mm - pad_compression_mm)
        nominal_travel_mm = compute_opening_mm(OPEN_TICK) - compute_opening_mm(positions_ticks[-1])
        return float(true_travel_mm / nominal_travel_mm)

    def _record_motion(self, target_ticks: int) -> tuple[np.ndarray, np.ndarray]:
        """Run `_record_command` for a target at the lowest speed and current."""
        return self._record_command(CommandRegisters(activate=True, go=True, target_ticks=target_ticks))

    def _record_command(self, command: CommandRegisters) -> tuple[np.ndarray, np.ndarray]:
        """Write a command and poll until the fingers rest. Return the times since the command, and the positions."""
        start_s = self._now_s()
        deadline_s = _START_TIMEOUT_S
        unsent_command: CommandRegisters | None = command
        times_s = []
        positions_ticks = []
        while (request_s := self._now_s() - start_s) < min(deadline_s, _MOTION_TIMEOUT_S):
            previous_ticks = self._status.position_ticks
            self._status = self._link.exchange(unsent_command)
            unsent_command = None
            times_s.append((request_s + self._now_s() - start_s) / 2)  # The middle of the exchange.
            positions_ticks.append(self._status.position_ticks)
            if self._status.position_ticks != previous_ticks:
                deadline_s = request_s + _REST_DURATION_S
        return np.array(times_s), np.array(positions_ticks, float)
