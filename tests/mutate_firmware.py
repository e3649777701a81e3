"""Runs the firmware `core` of examples/cortex-m in QEMU, on good programs and on damaged ones.

Each must give a result or an error. The other tests never meet a 32-bit processor or brief errors.
Usage: mutate_firmware.py FIRMWARE [MUTANTS]
"""

import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
QEMU = ["qemu-system-arm", "-M", "mps2-an386", "-display", "none", "-semihosting"]
EXTREMES = [0, 1, 0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFC0, 0xFFFF_FFFF]


def run(program):
    with tempfile.NamedTemporaryFile() as file:
        file.write(program)
        file.flush()
        flash = ["-kernel", sys.argv[1], "-device", f"loader,file={file.name},addr=0x3c000,force-raw=on"]
        done = subprocess.run(QEMU + flash, capture_output=True, timeout=120)
    return done.returncode, (done.stdout + done.stderr).decode(errors="replace")


def mutate(program, rng):
    mutant = bytearray(program)
    for _ in range(rng.randint(1, 3)):
        position = rng.randrange(len(program) - 4)
        if rng.random() < 0.5:
            mutant[position] ^= 1 << rng.randrange(8)
        else:
            position -= position % 4
            mutant[position : position + 4] = rng.choice(EXTREMES).to_bytes(4, "little")
    return mutant


def main():
    choice = (FIXTURES / "choice.pte").read_bytes()
    assert run(choice) == (0, "yes\nnot\n")
    assert run((FIXTURES / "cond.pte").read_bytes()) == (1, "error: Unsupported: no kernel for operator 0\n")
    code, text = run(b"not a program")
    assert code == 1 and re.fullmatch(r"error: InvalidFile: pteron_runtime::program:\d+\n", text), text

    rng, codes = random.Random(0), Counter()
    for number in range(int(sys.argv[2]) if len(sys.argv) > 2 else 150):
        code, text = run(mutate(choice, rng))
        assert code == 0 or (code == 1 and "error: " in text), f"mutant {number} exits with {code}: {text}"
        codes[code] += 1
    assert codes[0] and codes[1]
    print(f"damaged programs: {codes[0]} ran and {codes[1]} were refused")


if __name__ == "__main__":
    main()
