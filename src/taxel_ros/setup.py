from pathlib import Path

from setuptools import find_packages, setup

NAME = "taxel_ros"
EXECUTABLES = [path.stem for path in Path(NAME, "nodes").glob("[!_]*.py")]
setup(
    name=NAME,
    version="0.2.0",
    packages=find_packages(),
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
    ],
    package_data={NAME: ["fast_dds.xml"]},
    entry_points={"console_scripts": [f"{node} = {NAME}.nodes.{node}:main" for node in EXECUTABLES]},
)
