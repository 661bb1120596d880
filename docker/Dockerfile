# ROS 2 with ur_robot_driver and Taxel. From the repository root:
# ROS_DISTRO=lyrical docker compose -f docker/compose.yaml build
ARG ROS_DISTRO=jazzy
FROM ros:${ROS_DISTRO}-ros-base
SHELL ["/bin/bash", "-c"]
WORKDIR /opt/taxel

# The base image exports ROS_DISTRO.
COPY src src
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-venv "ros-${ROS_DISTRO}-ur-robot-driver" \
    && rosdep update \
    && rosdep install --from-paths src --ignore-src --rosdistro "${ROS_DISTRO}" --yes \
    && rm -rf /var/lib/apt/lists/*

# apt has no PyTorch or MuJoCo. The distribution's dependency group pins the numpy that its modules were compiled for.
COPY pyproject.toml .
RUN python3 -m venv --system-site-packages .venv \
    && .venv/bin/pip install --no-cache-dir uv \
    && .venv/bin/uv pip install --no-cache --compile-bytecode --torch-backend cpu \
        --requirements pyproject.toml --extra train --group colcon --group "${ROS_DISTRO}"

COPY . .
RUN source "/opt/ros/${ROS_DISTRO}/setup.bash" && .venv/bin/python -m colcon build

ENTRYPOINT ["/bin/bash", "-c", "source /opt/taxel/install/setup.bash && exec \"$@\"", "--"]
CMD ["taxel", "demo"]
