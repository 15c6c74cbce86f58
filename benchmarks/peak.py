"""Runs the command in its arguments, and prints its seconds and its peak megabytes.

A process inherits its parent's peak, so the parent must be as small as this one.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
    kibibytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(time.perf_counter() - start, kibibytes * 1024 / 1e6)
    sys.exit(status)
