from lerobot_policy_taxel.inference import Driver, load_checkpoint

with Driver(load_checkpoint("runs/act"), speed=2.0) as driver:
    driver.observe(time_s, frame)  # Arrays by feature. Inference runs on a thread of its own.
    action = driver.action(time_s)  # None while there is no plan.
