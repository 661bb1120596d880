"""Recording of episodes, with camera images, from a running graph. The recorder sends no motion command."""

import time
from collections.abc import Callable, Mapping

from taxel_core.errors import FileFormatError, InvalidArgumentError, RequestFailedError
from taxel_core.faults import FaultCode
from taxel_core.policy.cameras import decode_rgb_image
from taxel_core.policy.grasp_force import GRASP_FORCE_TASK
from taxel_core.status import RunState
from taxel_ros.client import GraphClient
from taxel_ros.client.recorder_subscriptions import MessageSink, RecorderSubscriptions
from taxel_ros.transport import topics
from taxel_tools.imitation.bag_episodes import EpisodeMark

_SIMULATOR_CAMERA_TOPIC = topics.CAMERA.format(name="front")
_STARTUP_TIMEOUT_S = 10.0
_UNLIMITED_TIMEOUT_S = 1e9
_MAX_LAG_S = 1.5  # Approximately the capacity of a camera's subscription queue.


class EpisodeRecorder:
    """Records episodes, each between two messages on `episode/mark`.

    Attributes:
        saved_count: The number of episodes that were marked `EpisodeMark.KEEP`.
    """

    def __init__(self, client: GraphClient, cameras: Mapping[str, str], *, needs_policy: bool) -> None:
        """Subscribe to the topics of a dataset, and wait for their first messages.

        Args:
            client: The connection to the graph.
            cameras: The image topic of each camera, by the camera's name.
            needs_policy: Whether to wait for `policy/status` too, which `record_policy_run` requires.

        Raises:
            GraphTimeoutError: If a topic has no message, or the pads have no calibration.
            InvalidArgumentError: If a camera's images cannot be decoded for a dataset.
        """
        self.saved_count = 0
        self._client = client
        self._subscriptions = RecorderSubscriptions(client)
        self._subscriptions.add_cameras(cameras)

        required_topics = [topics.RESPONSE, topics.ARM_POSE, topics.GRIPPER_JOINTS]
        if needs_policy:
            required_topics.append(topics.POLICY_STATUS)
        # Maps the name in the bag to the name in the graph. They differ only for cameras.
        self._source_topics = {topic: topic for topic in required_topics}
        self._source_topics |= {topics.CAMERA.format(name=name): topic for name, topic in cameras.items()}
        client.wait_for(self._is_graph_ready, _STARTUP_TIMEOUT_S, self._describe_startup_timeout)
        self._check_cameras()

    def record_episode(
        self,
        sink: MessageSink,
        has_started: Callable[[], object],
        has_ended: Callable[[], object],
        should_save: Callable[[], bool],
    ) -> bool:
        """Record one episode.

        Args:
            sink: Receives the serialized messages.
            has_started: Polled until it is true. The episode starts then.
            has_ended: Polled until it is true. The episode ends then.
            should_save: Called at the end, to decide whether the episode is saved or discarded.

        Returns:
            Whether the episode was saved.

        Raises:
            RequestFailedError: If the recorder lags so far that it may have lost images. The episode is not saved.
        """
        self._client.wait_for(has_started, _UNLIMITED_TIMEOUT_S, "the episode did not start")
        with self._subscriptions.record_to(sink):
            self._write_mark(EpisodeMark.BEGIN)
            self._client.wait_for(has_ended, _UNLIMITED_TIMEOUT_S, "the episode did not end")
            is_saved = should_save()
            self._record_queued_messages()
            self._write_mark(EpisodeMark.KEEP if is_saved else EpisodeMark.DISCARD)
        if is_saved:
            self.saved_count += 1
        return is_saved

    def record_policy_run(self, sink: MessageSink) -> bool:
        """Record the policy's next run as an episode. It is saved if the run succeeds; return whether it was."""
        client = self._client
        previous_run = client.policy.run
        return self.record_episode(
            sink,
            has_started=lambda: client.policy.run != previous_run and client.policy.state == RunState.RUNNING,
            has_ended=lambda: client.policy.state != RunState.RUNNING,
            should_save=lambda: client.policy.state == RunState.SUCCEEDED,
        )

    def _check_cameras(self) -> None:
        for topic, image in self._subscriptions.first_images.items():
            try:
                decode_rgb_image(image)
            except FileFormatError as error:
                raise InvalidArgumentError(f"nothing was recorded: cannot use the camera {topic}: {error}") from error

    def _find_missing_topics(self) -> list[str]:
        received_topics = self._subscriptions.received_topics
        return [source for recorded, source in self._source_topics.items() if recorded not in received_topics]

    def _is_graph_ready(self) -> bool:
        return not self._find_missing_topics() and bool(self._client.tactile.calibration)

    def _describe_startup_timeout(self) -> str:
        missing_topics = self._find_missing_topics()
        message = f"nothing was recorded: no message was received on {', '.join(missing_topics)}"
        if topics.RESPONSE in missing_topics:
            message += f" ({self._client.tactile.error_message})"
        if _SIMULATOR_CAMERA_TOPIC in missing_topics and self._client.policy.task == GRASP_FORCE_TASK:
            message += f" (the simulator has no camera under {GRASP_FORCE_TASK}; use another task, or pass --camera)"
        return message

    def _record_queued_messages(self) -> None:
        """Process the pending messages, so that a recorder that lags does not lose the end of the episode."""
        start_s = time.monotonic()
        self._client.process_pending_messages()
        lag_s = time.monotonic() - start_s
        if lag_s > _MAX_LAG_S:
            raise RequestFailedError(
                f"the recorder lagged by {lag_s:.1f} s (limit {_MAX_LAG_S:g} s), so this episode was not saved; "
                "reduce the cameras' resolution or frame rate, and continue with --resume",
                FaultCode.DEADLINE_MISSED,
            )

    def _write_mark(self, mark: EpisodeMark) -> None:
        self._subscriptions.add_label(mark.value, topics.EPISODE_MARK)
