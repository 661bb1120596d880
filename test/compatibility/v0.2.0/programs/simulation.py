import gymnasium

import taxel_tools.graph_env  # Registers the environment.

env = gymnasium.make("Taxel/Graph-v0", task="alignment")  # Or any argument of `sim`, such as engine="isaac".
observation, info = env.reset(seed=1)  # geometry, force, change, proprioception and mask.
over = False
while not over:
    observation, reward, terminated, truncated, info = env.step(info["suggested"])
    over = terminated or truncated
print(info["state"], info["metrics"])
env.close()
