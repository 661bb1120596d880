from pathlib import Path

from setuptools import setup

NAME = "taxel_bringup"
SHARED = {"launch": "*.launch.py", "config": "*.*", "models": "*.pt"}
setup(
    name=NAME,
    version="0.2.0",
    packages=[],
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        *((f"share/{NAME}/{name}", list(map(str, Path(name).glob(pattern)))) for name, pattern in SHARED.items()),
    ],
)
