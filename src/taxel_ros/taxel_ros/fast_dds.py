"""Fast DDS configuration. `fast_dds.xml` holds two settings for the nodes and the recorder.

1. Participants announce themselves every 0.25 s instead of every 3 s. A new process, such as `taxel stop`, often
   misses the responses to its first announcement, and then discovers each node only at that node's next announcement.
2. Participants receive over UDP only. When a process hangs or is killed, its peers race to delete and recreate the
   shared-memory segments, after which one of them may never receive another message over shared memory.
"""

import socket
from collections.abc import MutableMapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

# Jazzy reads only the legacy variable. Later distributions log a deprecation warning if it is set.
_LEGACY_PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
_PROFILE_VARIABLE = "FASTDDS_DEFAULT_PROFILES_FILE"
_JAZZY_RCLPY_VERSION_PREFIX = "7."

_RECEIVE_BUFFER_BYTES = 4 << 20
_RTPS_PORT_BASE = 7400
_RTPS_PORTS_PER_DOMAIN = 250


def choose_profile(environment: MutableMapping[str, str]) -> None:
    """Select Taxel's Fast DDS profile, unless `environment` already names another one.

    Args:
        environment: The environment variables to update, usually `os.environ`. Call this before `rclpy.init`.
    """
    profile_path = str(Path(__file__).with_suffix(".xml"))
    configured_paths = {environment.get(_LEGACY_PROFILE_VARIABLE), environment.get(_PROFILE_VARIABLE)}
    has_user_profile = bool(configured_paths - {None, "", profile_path})
    if has_user_profile:
        return
    is_jazzy = version("rclpy").startswith(_JAZZY_RCLPY_VERSION_PREFIX)
    environment[_LEGACY_PROFILE_VARIABLE if is_jazzy else _PROFILE_VARIABLE] = profile_path


def get_domain_ports(domain_id: int) -> range:
    """Return the UDP ports that RTPS assigns to a domain."""
    first_port = _RTPS_PORT_BASE + _RTPS_PORTS_PER_DOMAIN * domain_id
    return range(first_port, first_port + _RTPS_PORTS_PER_DOMAIN)


def enlarge_receive_buffers(domain_id: int) -> None:
    """Request a 4 MiB receive buffer for each UDP socket that this process has open in a domain.

    The discovery traffic of a whole graph overflows the default buffer, and so does a camera image. A profile cannot
    set the size, because ROS adds its own transport when discovery is limited to localhost. Call this after creating
    the first node. Linux limits the size to `net.core.rmem_max`.
    """
    domain_ports = get_domain_ports(domain_id)
    for descriptor_path in Path("/proc/self/fd").iterdir():
        with suppress(OSError):  # Raised for each descriptor that is not a socket.
            _enlarge_receive_buffer(int(descriptor_path.name), domain_ports)


def _enlarge_receive_buffer(descriptor: int, domain_ports: range) -> None:
    # With SOCK_NONBLOCK, Python does not change the blocking mode of the descriptor that it wraps.
    wrapper = socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK, 0, descriptor)
    try:
        is_udp = wrapper.getsockopt(socket.SOL_SOCKET, socket.SO_PROTOCOL) == socket.IPPROTO_UDP
        is_small = wrapper.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) < _RECEIVE_BUFFER_BYTES
        if is_udp and is_small and wrapper.getsockname()[1] in domain_ports:
            wrapper.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
    finally:
        wrapper.detach()
