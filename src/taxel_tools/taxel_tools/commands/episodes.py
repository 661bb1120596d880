"""`taxel episodes`: records demonstrations with cameras into one bag."""

import argparse
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from taxel_tools import options
from taxel_tools.keyboard import KeyboardReader
from taxel_tools.reporting.output_files import check_bag_writable
from taxel_tools.signals import install_interrupt_handlers

if TYPE_CHECKING:
    from taxel_ros.client.recorder_subscriptions import MessageSink
    from taxel_tools.imitation.recorder import EpisodeRecorder

_SIMULATOR_CAMERA = "front=camera/front"
_DISCARD_KEY = "d"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("bag", type=Path, help="output directory")
    parser.add_argument(
        "--camera",
        action="append",
        default=[],
        metavar="NAME=TOPIC",
        help="a camera to record; repeat it for several (default: the simulator's camera)",
    )
    parser.add_argument("--runs", action="store_true", help="record each policy run as an episode, without key presses")
    parser.add_argument("--count", type=options.parse_positive_int, help="stop after saving this many episodes")
    parser.add_argument("--resume", action="store_true", help="append to an existing bag")
    options.add_namespace_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Record episodes until `--count` is reached, Ctrl-C is pressed or the input ends."""
    from taxel_core.policy.cameras import parse_cameras
    from taxel_ros.client import GraphClient
    from taxel_ros.fast_dds import choose_profile
    from taxel_tools.bags.writer import BagWriter
    from taxel_tools.imitation.recorder import EpisodeRecorder

    cameras = parse_cameras(" ".join(arguments.camera) or _SIMULATOR_CAMERA)
    check_bag_writable(arguments.bag, resume=arguments.resume)
    install_interrupt_handlers()
    choose_profile(os.environ)
    with GraphClient(arguments.namespace) as client:
        recorder = EpisodeRecorder(client, cameras, needs_policy=arguments.runs)
        keyboard = None if arguments.runs else KeyboardReader()
        with BagWriter(arguments.bag, append=arguments.resume) as writer, suppress(KeyboardInterrupt, EOFError):
            while recorder.saved_count != arguments.count:
                is_saved = _record_episode(recorder, writer.write, keyboard)
                print("Saved." if is_saved else "Discarded.")
    print(f"Saved {recorder.saved_count} episode(s). Next: taxel dataset {arguments.bag} -o DIR --task NAME")


def _record_episode(recorder: "EpisodeRecorder", sink: "MessageSink", keyboard: KeyboardReader | None) -> bool:
    """Record between two key presses or, without a keyboard, one policy run. Return whether the episode is saved."""
    trigger = "waiting for a policy run" if keyboard is None else "press Enter to start recording"
    print(f"Episode {recorder.saved_count + 1}: {trigger}; Ctrl-C closes the bag.", flush=True)
    if keyboard is None:
        return recorder.record_policy_run(sink)

    def poll_start_key() -> bool:
        has_started = keyboard.poll_line()
        if has_started:
            print(f"Recording. Enter saves the episode; {_DISCARD_KEY} and Enter discards it.", flush=True)
        return has_started

    return recorder.record_episode(sink, poll_start_key, keyboard.poll_line, lambda: keyboard.last_key != _DISCARD_KEY)
