"""A tactile sensor for any Isaac Lab scene.

The force comes from the solver, the contact patch from the collider geometry, and the response r from Eq. 1. The sensor
reads only Isaac Lab's contact sensor and frame transformer, so it does not depend on the physics back end.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, override

import numpy as np
import torch
import warp as wp
from isaaclab.cloner import expand_env_regex_ns
from isaaclab.sensors import ContactSensor, ContactSensorCfg, FrameTransformer, FrameTransformerCfg, SensorBase
from isaaclab.utils.math import matrix_from_quat, quat_apply_inverse, subtract_frame_transforms
from torch import Tensor

from taxel_core.calibration import Calibration
from taxel_core.errors import InvalidArgumentError
from taxel_core.layout import PADS, TSF85
from taxel_core.patches import compute_pixel_centres_mm, indentation_patch
from taxel_core.readout import ForwardReadout, InverseReadout
from taxel_core.representations import RESPONSE_FIELD, contact_change, fill_geometry, untouched_geometry
from taxel_core.response_model import ResponseModel
from taxel_core.sensors import TSF85_SENSOR
from taxel_core.tactile.conversion import compute_corrected_noise_counts
from taxel_core.timing import POLICY_PERIOD_S
from taxel_sim.isaac.launch import get_supported_version
from taxel_sim.isaac.sensor_cfg import TactileSensorCfg
from taxel_sim.isaac.surfaces import MAX_GAP_MM, ColliderSurface

_PAD_COUNT = len(PADS)
_MAX_PADS_PER_BATCH = 2048  # Limits the memory of the gap rasters.
_TIME_TOLERANCE_S = 1e-6


@dataclass(frozen=True)
class TactileData:
    """The output of the sensor for n environments, on the simulation's device. The left pad is first.

    Attributes:
        response: r, shape (n, 2 x taxels).
        geometry: G, shape (n, 2 x taxels, 13).
        force: F, shape (n, 2, rows, columns).
        change: C, shape (n, 2, rows, columns).
        normal_force_n: The solver's normal force on each pad, shape (n, 2). A real pad does not measure it.
    """

    response: Tensor
    geometry: Tensor
    force: Tensor
    change: Tensor
    normal_force_n: Tensor


class _CountsSample(NamedTuple):
    """The counts (n, 2 x taxels) at one simulation time."""

    time_s: float
    counts: Tensor


class TactileSensor(SensorBase):
    """A pair of tactile pads, whose output is computed when `data` is read.

    Read `data` at 10 Hz or a multiple of that, because C needs a sample from 0.1 s earlier.
    """

    cfg: TactileSensorCfg

    def __init__(self, cfg: TactileSensorCfg) -> None:
        super().__init__(cfg)
        get_supported_version()
        _validate_cfg(cfg)
        if cfg.calibration:
            self._calibration = Calibration.load(cfg.calibration)
            self._calibration.require_two_pads()
        else:
            self._calibration = Calibration(np.full((_PAD_COUNT, TSF85.taxel_count), TSF85_SENSOR.beta))
        pad_paths = [expand_env_regex_ns(path) for path in cfg.pads]
        self._object_paths = [expand_env_regex_ns(path) for path in cfg.objects]

        # The frames are the two pads, followed by the objects.
        frame_cfgs = [
            FrameTransformerCfg.FrameCfg(prim_path=path, name=name, offset=offset)
            for path, name, offset in zip(pad_paths, PADS, cfg.offsets, strict=True)
        ]
        frame_cfgs += [
            FrameTransformerCfg.FrameCfg(prim_path=path, name=f"object_{index}")
            for index, path in enumerate(self._object_paths)
        ]
        self._frame_names = [frame_cfg.name for frame_cfg in frame_cfgs]
        self._frame_transformer = FrameTransformer(
            FrameTransformerCfg(prim_path=self.cfg.prim_path, target_frames=frame_cfgs)
        )
        # PhysX can filter the contacts of only one body per sensor, so each pad has its own.
        self._contact_sensors = [
            ContactSensor(ContactSensorCfg(prim_path=path, filter_prim_paths_expr=self._object_paths))
            for path in pad_paths
        ]

    @property
    @override
    def data(self) -> TactileData:
        """The output at the current simulation time."""
        self._update_outdated_buffers()
        return self._data

    @override
    def update(self, dt: float, force_recompute: bool = False) -> None:
        """Advance the time of this sensor and of the sensors that it reads by `dt` seconds."""
        if self.is_initialized:
            self._time_s += dt
        for sensor in (self._frame_transformer, *self._contact_sensors):
            sensor.update(dt)
        super().update(dt, force_recompute)

    @override
    def reset(self, env_ids: Sequence[int] | None = None, env_mask: wp.array | None = None) -> None:
        """Start a new episode in the selected environments, whose C is then zero for one policy period."""
        super().reset(env_ids, env_mask)
        for sensor in (self._frame_transformer, *self._contact_sensors):
            sensor.reset(env_ids, env_mask)
        reset_mask = wp.to_torch(self._resolve_indices_and_mask(env_ids, env_mask))
        self._episode_start_times_s[reset_mask] = self._time_s
        for readout in self._readouts:
            readout.reset(reset_mask.cpu().numpy())

    @override
    def _initialize_impl(self) -> None:
        super()._initialize_impl()
        layout = self._calibration.layout
        device = self.device
        self._response_model = ResponseModel(layout, self._calibration.params).to(device)
        self._surfaces = [ColliderSurface(path, layout, self._num_envs, device) for path in self._object_paths]
        self._beta = torch.tensor(self._calibration.beta.ravel(), dtype=torch.float32, device=device)
        noise_counts = self._calibration.get_taxel_noise_counts()
        self._noise_counts = torch.from_numpy(noise_counts).to(self._beta).flatten()
        corrected_noise_counts = compute_corrected_noise_counts(self._calibration)
        self._corrected_noise_counts = torch.from_numpy(corrected_noise_counts).to(self._beta).flatten()
        self._readouts: list[ForwardReadout | InverseReadout] = []
        if readout := self._calibration.readout:
            shape = (self._num_envs, _PAD_COUNT, layout.taxel_count)
            self._readouts = [ForwardReadout(readout, shape), InverseReadout(readout, shape)]
        self._geometry_template = torch.from_numpy(untouched_geometry(layout, np.zeros((2, 3, 3)))).to(device)
        self._time_s = 0.0
        self._episode_start_times_s = torch.zeros(self._num_envs, dtype=torch.float64, device=device)
        self._history: deque[_CountsSample] = deque()  # Oldest first.

    @override
    def _update_buffers_impl(self, env_mask: wp.array) -> None:
        frames = self._frame_transformer.data
        frame_indices = [frames.target_frame_names.index(name) for name in self._frame_names]
        positions_m = frames.target_pos_source.torch[:, frame_indices]
        quaternions = frames.target_quat_source.torch[:, frame_indices]
        forces_n = self._read_normal_forces_n(frames.target_quat_w.torch[:, frame_indices[:_PAD_COUNT]])

        counts = self._measure_counts(self._compute_true_response(forces_n, positions_m, quaternions).flatten(1))
        response = counts / self._beta

        layout = self._calibration.layout
        grid_shape = (-1, _PAD_COUNT, layout.rows, layout.columns)
        self._data = TactileData(
            response=response,
            geometry=self._compute_geometry(response, positions_m[:, :_PAD_COUNT], quaternions[:, :_PAD_COUNT]),
            force=response.view(grid_shape),
            change=self._update_change(counts).view(grid_shape),
            normal_force_n=forces_n,
        )

    def _measure_counts(self, response: Tensor) -> Tensor:
        """Return β r as the response node computes it from noisy counts, given the true r (n, 2 x taxels)."""
        if not self.cfg.noise:  # The inverse readout then cancels the readout.
            return response * self._beta
        noise_counts = self._noise_counts * torch.randn_like(response)
        if not self._readouts:
            return (response * self._beta + noise_counts).clamp_min(0)
        forward_readout, inverse_readout = self._readouts
        shape = (len(response), _PAD_COUNT, -1)
        signal = forward_readout.apply(response.cpu().numpy().reshape(shape))
        measured = inverse_readout.apply(signal + (noise_counts / self._beta).cpu().numpy().reshape(shape))
        return torch.from_numpy(measured).to(response).flatten(1) * self._beta

    def _read_normal_forces_n(self, pad_quaternions_w: Tensor) -> Tensor:
        """Return the compressive force on each pad (n, 2), given the pads' orientations in the world (n, 2, 4)."""
        # `force_matrix_w` would include friction.
        forces_w = [sensor.data.normal_force_matrix_w.torch.sum(dim=(1, 2)) for sensor in self._contact_sensors]
        forces_in_pad_frame = quat_apply_inverse(pad_quaternions_w, torch.stack(forces_w, dim=1))
        return -forces_in_pad_frame[..., 2].clamp_max(0)

    def _compute_true_response(self, forces_n: Tensor, positions_m: Tensor, quaternions: Tensor) -> Tensor:
        """Compute the noise-free response r.

        Args:
            forces_n: The normal force on each pad, shape (n, 2).
            positions_m: The positions of the pads and then the objects, shape (n, frames, 3).
            quaternions: Their orientations, shape (n, frames, 4).

        Returns:
            Shape (n, 2, taxels).
        """
        layout = self._calibration.layout
        u_mm, v_mm = compute_pixel_centres_mm(layout)
        response = forces_n.new_zeros(*forces_n.shape, layout.taxel_count)
        for loaded_pads in forces_n.nonzero().split(_MAX_PADS_PER_BATCH):
            env_ids, pad_indices = loaded_pads.T
            gaps_mm = forces_n.new_full((len(loaded_pads), len(v_mm), len(u_mm)), MAX_GAP_MM)
            for frame_index, surface in enumerate(self._surfaces, start=_PAD_COUNT):
                pad_positions_m, pad_quaternions = subtract_frame_transforms(
                    positions_m[env_ids, frame_index],
                    quaternions[env_ids, frame_index],
                    positions_m[env_ids, pad_indices],
                    quaternions[env_ids, pad_indices],
                )
                surface.update_gaps(gaps_mm, env_ids, pad_positions_m, pad_quaternions)
            pad_forces_n = forces_n[env_ids, pad_indices]
            has_ray_hit = gaps_mm < MAX_GAP_MM
            patches = indentation_patch(gaps_mm, pad_forces_n) * has_ray_hit
            response[env_ids, pad_indices] = self._response_model(patches, pad_forces_n)
        return response

    def _compute_geometry(self, response: Tensor, pad_positions_m: Tensor, pad_quaternions: Tensor) -> Tensor:
        """Return G. The last nine values of a taxel are the position, the u axis and the v axis of its pad."""
        rotations = matrix_from_quat(pad_quaternions)
        pad_poses = torch.dstack([pad_positions_m, rotations[..., 0], rotations[..., 1]])
        geometry = fill_geometry(self._geometry_template.repeat(len(response), 1, 1), response)
        geometry[..., RESPONSE_FIELD + 1 :] = pad_poses.repeat_interleave(self._calibration.layout.taxel_count, dim=1)
        return geometry

    def _update_change(self, counts: Tensor) -> Tensor:
        """Add `counts` to the history, and return C relative to the latest sample that is at least one period old.

        C is zero in an environment whose current episode has no such sample.
        """
        history = self._history
        if history and history[-1].time_s == self._time_s:
            history.pop()
        history.append(_CountsSample(time_s=self._time_s, counts=counts))
        max_reference_time_s = self._time_s - POLICY_PERIOD_S + _TIME_TOLERANCE_S
        while len(history) > 1 and history[1].time_s <= max_reference_time_s:
            history.popleft()

        reference = history[0]
        is_in_episode = self._episode_start_times_s <= reference.time_s
        has_reference = is_in_episode & (reference.time_s <= max_reference_time_s)
        return contact_change(counts, reference.counts, self._corrected_noise_counts) * has_reference[:, None]


def _validate_cfg(cfg: TactileSensorCfg) -> None:
    if len(cfg.pads) != _PAD_COUNT:
        raise InvalidArgumentError(f"TactileSensorCfg.pads must be two prim paths, got {cfg.pads!r}")
    if isinstance(cfg.objects, str) or not cfg.objects:
        raise InvalidArgumentError(
            f"TactileSensorCfg.objects must be a non-empty list of prim paths, got {cfg.objects!r}"
        )
    if cfg.update_period:
        raise InvalidArgumentError(
            f"TactileSensorCfg.update_period must be 0, got {cfg.update_period}; the sensor updates when it is read"
        )
