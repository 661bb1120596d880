"""The worker process of `RemoteEngine`.

Usage: python -m taxel_sim.engines.remote_worker REQUEST_FD REPLY_FD
"""

import os
import pkgutil
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection

from taxel_core.errors import TaxelError
from taxel_sim.engines.remote_protocol import BuildRequest, EngineCall, EngineFailure, EngineMethod, EngineSnapshot
from taxel_sim.scene import Engine, Scene

_STDIN_FD = 0


def serve_requests(requests: Connection, replies: Connection) -> None:
    """Build the engine from the first request, then execute each call. Every reply is the engine's new state."""
    try:
        build: BuildRequest = requests.recv()
        engine: Engine = pkgutil.resolve_name(build.entry_point)(build.scene, build.env_count)
        methods: dict[EngineMethod, Callable[..., None]] = {
            EngineMethod.RESET: engine.reset,
            EngineMethod.PIN_JOINT: engine.pin_joint,
            EngineMethod.STEP: engine.step,
        }
        while True:
            replies.send(_create_snapshot(engine, build.scene))
            call: EngineCall = requests.recv()
            methods[call.method](*call.arguments)
    except TaxelError as error:
        replies.send(EngineFailure(str(error)))


def _create_snapshot(engine: Engine, scene: Scene) -> EngineSnapshot:
    positions_m, rotations = engine.get_body_poses([body.name for body in scene.bodies])
    joints = [joint.name for body in scene.bodies for joint in body.joints]
    return EngineSnapshot(
        body_positions_m=positions_m,
        body_rotations=rotations,
        joint_positions={joint: engine.get_joint_positions(joint) for joint in joints},
        pad_forces_n=engine.get_pad_forces_n(),
        contact_wrenches={body: engine.get_contact_wrench(body) for body in scene.wrench_sensors},
    )


def _exit_with_parent() -> None:
    """Exit at end-of-file on standard input. The parent holds the write end of that pipe and never writes to it."""
    os.read(_STDIN_FD, 1)
    os._exit(0)


def main() -> None:
    """Serve requests on the file descriptors given on the command line."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    requests = Connection(int(sys.argv[1]), writable=False)
    replies = Connection(int(sys.argv[2]), readable=False)
    serve_requests(requests, replies)


if __name__ == "__main__":
    main()
