"""Selection of the bag topics that hold the counts, the reference force, the labels and the pads' description."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from taxel_core.errors import InvalidArgumentError
from taxel_ros.transport import topics
from taxel_tools.bags.reader import Topic

IMAGE_TYPE = "sensor_msgs/msg/Image"
STATIC_DATA_TYPE = "robotiq_tsf/msg/StaticData"
WRENCH_TYPE = "geometry_msgs/msg/WrenchStamped"
FLOAT_TYPE = "std_msgs/msg/Float64"
STRING_TYPE = "std_msgs/msg/String"
_PAD_WRENCH_TOPIC = re.compile(r"(^|/)tactile/[^/]+/wrench$")  # Estimated from the counts, so not a reference.


class TopicRole(StrEnum):
    """What a topic contributes to a calibration."""

    COUNTS = auto()
    FORCE = auto()
    LABELS = auto()
    SOURCE = auto()


DEFAULT_TOPIC_NAMES = {
    TopicRole.COUNTS: topics.COUNTS,
    TopicRole.FORCE: topics.REFERENCE_FORCE,
    TopicRole.LABELS: topics.CONTACT_LABEL,
    TopicRole.SOURCE: topics.TACTILE_SOURCE,
}
_NAMED_ROLES_BY_TYPE = {  # The roles for which a topic must have the right name as well as the right type.
    IMAGE_TYPE: (TopicRole.COUNTS,),
    STATIC_DATA_TYPE: (TopicRole.COUNTS,),
    STRING_TYPE: (TopicRole.LABELS, TopicRole.SOURCE),
}


@dataclass(frozen=True)
class TopicSelection:
    """The user's choice among the topics of a bag. A role without a choice must have at most one candidate.

    An absolute name must match a topic exactly. A relative name must match the end of a topic's name.

    Attributes:
        namespace: The namespace in which to look for the default names.
        counts: The topic of the raw counts.
        force: The topic of the reference force.
        labels: The topic of the contact labels.
    """

    namespace: str = ""
    counts: str = ""
    force: str = ""
    labels: str = ""

    def find_role(self, topic: Topic) -> TopicRole | None:
        """Return the role for which a topic is a candidate, if any."""
        if topic.type in (WRENCH_TYPE, FLOAT_TYPE):
            return TopicRole.FORCE if self._is_force_candidate(topic) else None
        if topic.type == STATIC_DATA_TYPE and not self.counts:
            return TopicRole.COUNTS if self._is_in_namespace(topic) else None
        for role in _NAMED_ROLES_BY_TYPE.get(topic.type, ()):
            if self._has_name_of_role(topic, role):
                return role
        return None

    def select_topic(self, role: TopicRole, candidates: Sequence[Topic], counts_namespace: str = "") -> Topic | None:
        """Return the topic to use for a role, or None if there is none.

        Args:
            role: The role.
            candidates: The topics for which `find_role` returned `role`.
            counts_namespace: The namespace of the selected counts topic, with its trailing slash.

        Raises:
            InvalidArgumentError: If the choice is ambiguous.
        """
        if role is TopicRole.COUNTS:
            candidates = [topic for topic in candidates if topic.type == IMAGE_TYPE] or candidates
        elif not self._get_requested_name(role):
            candidates = _prefer_default_topic(role, candidates, counts_namespace)
        if len(candidates) > 1:
            names = ", ".join(topic.name for topic in candidates)
            option = "--namespace" if role is TopicRole.SOURCE else f"--{role}-topic"
            raise InvalidArgumentError(f"the {role} topic is ambiguous: {names}. Select one with {option}")
        return candidates[0] if candidates else None

    def _get_requested_name(self, role: TopicRole) -> str:
        names = {TopicRole.COUNTS: self.counts, TopicRole.FORCE: self.force, TopicRole.LABELS: self.labels}
        return names.get(role, "")

    def _is_force_candidate(self, topic: Topic) -> bool:
        if self.force:
            return _matches_name(topic, self.force)
        return not _PAD_WRENCH_TOPIC.search(topic.name)

    def _has_name_of_role(self, topic: Topic, role: TopicRole) -> bool:
        requested_name = self._get_requested_name(role)
        if requested_name:
            return _matches_name(topic, requested_name)
        return self._is_in_namespace(topic) and _matches_name(topic, DEFAULT_TOPIC_NAMES[role])

    def _is_in_namespace(self, topic: Topic) -> bool:
        prefix = f"/{self.namespace.strip('/')}/".replace("//", "/")
        return f"/{topic.name.lstrip('/')}".startswith(prefix)


def _prefer_default_topic(role: TopicRole, candidates: Sequence[Topic], counts_namespace: str) -> Sequence[Topic]:
    """Narrow the candidates to the default topic in the namespace of the counts, or else in the root namespace."""
    for namespace in (counts_namespace, "/"):
        for topic in candidates:
            if topic.name == namespace + DEFAULT_TOPIC_NAMES[role]:
                return [topic]
    # A force sensor in any namespace can be the reference, but another hand's labels and source do not apply.
    if role is TopicRole.FORCE or not counts_namespace:
        return candidates
    return []


def _matches_name(topic: Topic, name: str) -> bool:
    return topic.name == name or (not name.startswith("/") and topic.name.endswith(f"/{name}"))
