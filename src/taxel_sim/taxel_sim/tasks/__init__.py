"""The shipped tasks, and the functions that load a task by its name or from a user's file."""

from taxel_sim.tasks.loading import (
    HAND_TASKS,
    SHIPPED_TASKS,
    load_bridge_task_definition,
    load_task,
    load_task_definition,
)

__all__ = ["HAND_TASKS", "SHIPPED_TASKS", "load_bridge_task_definition", "load_task", "load_task_definition"]
