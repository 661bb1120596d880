"""`tactile_robotiq`: the node `response`, with the counts taken from Robotiq's ROS driver instead of Taxel's."""

import time
from collections.abc import Callable
from dataclasses import asdict

import numpy as np

from taxel_core.errors import InvalidArgumentError
from taxel_core.sensors import TSF85_SENSOR
from taxel_core.status import TactileSource
from taxel_devices.tactile.tsf85.relay import STATIC_DATA_TOPIC, StaticDataRelay
from taxel_ros.adapters.vendor_interfaces import import_interfaces
from taxel_ros.node.base import TaxelNode
from taxel_ros.node.diagnostics import HealthReport
from taxel_ros.node.executor import run_nodes
from taxel_ros.node.parameters import uses_simulated_time
from taxel_ros.node.settings import DriverSettings
from taxel_ros.nodes.response import ResponseNode
from taxel_ros.transport import qos, topics
from taxel_ros.transport.latched import RecordPublisher
from taxel_ros.transport.raw_publishers import create_counts_publisher
from taxel_ros.transport.timers import create_steady_timer

_SOURCE_PERIOD_S = 0.02


class RelayNode(TaxelNode[DriverSettings]):
    """A `tactile_driver` node that republishes the `StaticData` messages of Robotiq's driver as counts.

    Args:
        on_counts: Also called with the stamp in nanoseconds and the counts of each frame.
    """

    def __init__(self, on_counts: Callable[[int, np.ndarray], None]) -> None:
        super().__init__("tactile_driver", DriverSettings())
        settings = self.settings
        if uses_simulated_time(self):
            raise InvalidArgumentError("real pads cannot run on simulated time")
        if settings.sensor != TSF85_SENSOR.name:
            raise InvalidArgumentError(f"Robotiq's driver cannot read {settings.sensor} pads; omit driver:=robotiq")
        orientation, _ = settings.load_pad_configuration()
        self._source = TactileSource(port=STATIC_DATA_TOPIC, orientation=asdict(orientation))
        self._relay = StaticDataRelay(orientation)
        self._on_counts = on_counts
        self._counts_publisher = create_counts_publisher(self, settings.tf_prefix)
        self._source_publisher = RecordPublisher[TactileSource](self, topics.TACTILE_SOURCE)
        message_type = import_interfaces("robotiq_tsf.msg").StaticData
        self.create_subscription(message_type, STATIC_DATA_TOPIC, self._on_static_data, qos.NEWEST, raw=True)
        create_steady_timer(self, _SOURCE_PERIOD_S, self._publish_source)

    def collect_diagnostics(self) -> HealthReport:
        rates = self._relay.frame_builder.rates
        values = {"frames_hz": rates.frames_hz} if rates else {}
        return HealthReport.from_fault(self._relay.find_fault(time.time_ns()), values)

    def _on_static_data(self, serialized: bytes) -> None:
        for frame in self._relay.push(time.time_ns(), serialized):
            self._counts_publisher.publish(frame.stamp_ns, frame.counts.tobytes())
            self._on_counts(frame.stamp_ns, frame.counts)

    def _publish_source(self) -> None:
        self._source_publisher.publish(self._source.with_fault(self._relay.find_fault(time.time_ns())))


def main() -> None:
    """Run the two nodes."""
    run_nodes(lambda: ResponseNode(subscribe_counts=False), lambda response_node: RelayNode(response_node.on_counts))
