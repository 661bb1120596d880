from taxel_ros.client import GraphClient

with GraphClient() as graph:
    graph.set("gripper", grip_force_n=6.0)
    print(graph.move_gripper("grip"))
