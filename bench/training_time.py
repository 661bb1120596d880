"""The wall-clock time of `taxel train` with its defaults, on all cores.

python bench/training_time.py [TASK ...]
"""

import subprocess
import sys
import tempfile
import time

from measurement import TAXEL_COMMAND

from taxel_tools.options import TASKS

for task in sys.argv[1:] or TASKS:
    with tempfile.TemporaryDirectory() as directory:
        start_s = time.monotonic()
        subprocess.run([*TAXEL_COMMAND, "train", task, "-o", f"{directory}/run"], check=True)
        print(f"{task}: {(time.monotonic() - start_s) / 60:.1f} min", flush=True)
