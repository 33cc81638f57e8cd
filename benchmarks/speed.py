"""Every timed benchmark in one run, each beside its peers."""

import argparse
import os
import subprocess
import sys

PARTS = ("kernels", "metrics", "job", "sessions", "policy", "service", "simulation", "features")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; by default all")
    parser.add_argument("--scale", default="1", help="share of the full input size")
    arguments = parser.parse_args()
    # A forced BLAS kernel would slow the peers.
    environment = {name: text for name, text in os.environ.items() if "OPENBLAS" not in name}
    for part in arguments.parts or PARTS:
        print(f"\n### {part}\n", flush=True)
        # A process each, so that one part's memory and thread pools do not weigh on the next.
        command = [sys.executable, "-m", f"benchmarks.{part}", "--scale", arguments.scale]
        subprocess.run(command, env=environment, check=True)


if __name__ == "__main__":
    main()
