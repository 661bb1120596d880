"""`taxel view`: serves the browser-based viewer of a running graph or a bag."""

import argparse
from contextlib import suppress
from pathlib import Path
from queue import Queue

from taxel_tools import options
from taxel_tools.signals import install_interrupt_handlers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("bag", type=Path, nargs="?", help="play back this bag in a loop (default: the running graph)")
    parser.add_argument(
        "--port",
        type=options.parse_non_negative_int,
        default=8085,
        help="TCP port on the loopback interface, 0 for any free port (default: %(default)s)",
    )
    parser.add_argument(
        "--heat-max-n",
        type=options.parse_positive_float,
        help="force per taxel at the top of a FlexiTac's heat map scale (default: 1)",
    )
    options.add_namespace_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Print the viewer's URL, and serve it until Ctrl-C."""
    from taxel_tools.bags.reader import Bag
    from taxel_tools.viewer.bag_source import stream_bag
    from taxel_tools.viewer.server import serve_viewer
    from taxel_tools.viewer.snapshot import SnapshotBuilder

    bag = Bag(arguments.bag) if arguments.bag else None
    snapshot_builder = SnapshotBuilder(live=bag is None, heat_max_n=arguments.heat_max_n)
    command_queue: Queue[str] = Queue()
    install_interrupt_handlers()
    with suppress(KeyboardInterrupt), serve_viewer(snapshot_builder, command_queue, arguments.port) as url:
        print(f"Open {url} in a browser. Ctrl-C stops the viewer.", flush=True)
        if bag is not None:
            stream_bag(bag, snapshot_builder, arguments.namespace)
        else:
            from taxel_tools.viewer.graph_source import stream_graph  # A bag can be viewed without ROS.

            stream_graph(snapshot_builder, command_queue, arguments.namespace)
