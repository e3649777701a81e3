#!/usr/bin/env python3
"""Runs `pteron run` on mutants of the programs in a folder. Each must exit with 0 or 1 within its caps."""

import argparse
import random
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MEMORY_CAP = 2 << 30
SECONDS = 10
EXTREMES = [0, 1, 2, 3, -1, -2, 255, 1 << 16, 1 << 24, 1 << 30, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63)]


def mutate(file: bytes, rng: random.Random) -> bytes:
    data = bytearray(file)
    if rng.randrange(30) == 0:
        return file[: rng.randrange(len(file))]
    for _ in range(rng.choice([1, 1, 2, 4])):
        width = rng.choice([1, 4, 4, 8])
        # The tables come first, and a changed weight tests little.
        at = rng.randrange(min(len(data), rng.choice([4096, 32768, len(data)])) // width) * width
        kind = rng.randrange(4)
        if kind == 0:
            data[at] ^= 1 << rng.randrange(8)
        elif kind == 1:
            data[at] = (data[at] + rng.choice([-1, 1])) % 256
        else:
            data[at : at + width] = rng.choice(EXTREMES).to_bytes(8, "little", signed=True)[:width]
    return bytes(data)


def attempt(pteron: str, programs: list[Path], folder: Path, seed: int) -> str:
    """How the run ended. A mutant that fails the test is left in `folder`."""
    rng = random.Random(seed)
    source = rng.choice(programs)
    mutant = folder / f"{seed}.{source.name}"
    mutant.write_bytes(mutate(source.read_bytes(), rng))
    command = [pteron, "run", str(mutant), "--threads", "1"] + ["--no-optimize"] * (seed % 3 == 0)
    if source.with_suffix(".case").exists() and seed % 4:
        command += ["--calls", str(source.with_suffix(".case"))]
    try:
        done = subprocess.run(command, capture_output=True, timeout=SECONDS, check=False)
        outcome, message = f"exit {done.returncode}", done.stderr[:300]
    except subprocess.TimeoutExpired:
        outcome, message = "timeout", b""
    if outcome in ("exit 0", "exit 1"):
        mutant.unlink()
    else:
        print(outcome, *command[1:], message, flush=True)
    return outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "programs", type=Path, help="searched for .pte files; a .case beside one gives its inputs"
    )
    parser.add_argument("--pteron", default="target/release/pteron")
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    programs = sorted(options.programs.rglob("*.pte"))
    if not programs:
        parser.error(f"there is no .pte file in {options.programs}")

    # Children inherit it.
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    folder = Path(tempfile.mkdtemp(prefix="pteron-mutants-"))
    seeds = range(options.first_seed, options.first_seed + options.count)
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = Counter(pool.map(lambda seed: attempt(options.pteron, programs, folder, seed), seeds))
    print(dict(outcomes))
    if not outcomes.keys() <= {"exit 0", "exit 1"}:
        return 1
    folder.rmdir()
    return 0


if __name__ == "__main__":
    sys.exit(main())
