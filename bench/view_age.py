"""The age of the tactile data on `taxel view`'s page in a browser, and the graph's rate meanwhile, in real time.

python bench/view_age.py [SCREENSHOT]
"""

import re
import shutil
import subprocess
import sys

import numpy as np
from measurement import TAXEL_COMMAND
from playwright.sync_api import sync_playwright

from taxel_ros.sim.session import start_simulation


def main() -> None:
    with start_simulation(lockstep=False, arm="none") as session, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        viewer = subprocess.Popen([*TAXEL_COMMAND, "view", "--port", "0"], stdout=subprocess.PIPE, text=True)
        page.set_viewport_size({"width": 1040, "height": 790})
        page.goto(viewer.stdout.readline().split()[1])
        session.client.sleep(3)
        session.reset_episode(2, stiffness_n_per_mm=2.0)
        session.start_policy(12.0, "F")
        ages_ms = []
        rates_hz = []
        for step in range(120):
            session.client.sleep(0.1)
            text = page.inner_text("body")
            ages_ms += map(int, re.findall(r"(\d+) ms old", text))
            rates_hz += map(int, re.findall(r"samples_hz (\d+)", text))
            if step == 50:
                session.client.set("policy", mask="GF", target_force_n=6.0)
        if len(sys.argv) > 1:
            page.screenshot(path=sys.argv[1])
        viewer.terminate()
        print("Age when drawn, median and max (ms):", np.percentile(ages_ms, [50, 100]))
        print("Sample rate, min and median (Hz):", np.percentile(rates_hz, [0, 50]), session.client.policy.state)


if __name__ == "__main__":
    main()
