#!/usr/bin/env python3
"""Finds the inner loops of the Arm kernels, fails if one spills a vector, and estimates their speed.

The files are AArch64 binaries or libraries, built with `-C symbol-mangling-version=v0` so that a function's
name says which kernel it holds. The estimates are llvm-mca's multiply-adds in a cycle, if every load hits the
first-level cache.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass

# The multiply-adds in each instruction that a tile is made of.
FLOAT = {"fmla": 4}
INTEGER = {"smlal": 4, "smlal2": 4, "smull": 4, "smull2": 4, "sdot": 16, "usdot": 16, "usmmla": 32}
# llvm-mca's models of a little and a big core with dotprod, and of each with i8mm too.
CORES = {"cortex-a55": False, "neoverse-n1": False, "cortex-a510": True, "neoverse-v2": True}
BRANCH = re.compile(r"(b|b\.\w+|cbn?z|tbn?z) .*?0x([0-9a-f]+)$")
VECTOR_ON_STACK = re.compile(r"(ld|st)\w* (\{ v|[qds])\d.*\[(sp|x29)\b")


@dataclass(frozen=True)
class Kernel:
    label: str
    # A pattern for the names of its functions, each of which has a tile of another size.
    functions: str
    opcodes: dict[str, int]
    # How many of those the main loop has: that of the tile that does most of the work.
    multiplies: int
    needs_i8mm: bool = False

    def products(self, loop: list[str]) -> list[str]:
        return [line for line in loop if line.split()[0] in self.opcodes]

    def main_loop(self, loops: list[list[str]]) -> list[str] | None:
        """Of several, the shortest has stride 1; the longest also applies a group's scales."""
        choose = max if self.label.startswith("4-bit") else min
        fitting = [loop for loop in loops if len(self.products(loop)) == self.multiplies]
        return choose(fitting, key=len) if fitting else None


def integer_kernels(name: str, level: int, entry: str, multiplies: list[int]) -> list[Kernel]:
    register = f"[a-z_:]*Neon<{level}>"
    patterns = {
        "int8 product": rf"run_width<{register}, \d, false>",
        "int8 depthwise": rf"run_width<{register}, \d, true>",
        "4-bit product": rf"Panel>::run<{register}>",
        "4-bit, one row": rf"enter::{entry}.*NibbleLinear>::run",
    }
    return [
        Kernel(f"{kind}, {name}", pattern, INTEGER, count, name == "i8mm")
        for (kind, pattern), count in zip(patterns.items(), multiplies, strict=True)
    ]


KERNELS = [
    Kernel("f32 product", r"Strip>::cut<[a-z_:]*Neon, \d, false>", FLOAT, 80),
    Kernel("f32, one row", r"Neon.*Product>::run_single_row", FLOAT, 16),
    Kernel("f32 depthwise", r"depthwise::kernel::Kernel>::run<[a-z_:]*Neon>", FLOAT, 48),
    *integer_kernels("neon", 0, "plain", [256, 64, 256, 256]),
    Kernel("int8 Winograd, neon", r"winograd::block::Block>::run<[a-z_:]*Neon<0>>", INTEGER, 64),
    *integer_kernels("dotprod", 1, "with_dotprod", [64, 16, 64, 64]),
    *integer_kernels("i8mm", 2, "with_i8mm", [48, 24, 32, 64]),
]

Function = dict[int, str]


def disassemble(objdump: str, files: list[str]) -> list[tuple[str, Function]]:
    """Each function's name, and its instructions by address."""
    command = [objdump, "--disassemble", "--demangle", "--no-show-raw-insn", *files]
    functions: list[tuple[str, Function]] = []
    for line in subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines():
        if header := re.fullmatch(r"[0-9a-f]+ <(.*)>:", line):
            functions.append((header[1], {}))
        elif functions and (instruction := re.match(r" *([0-9a-f]+):\s+([^<]*?)\s*(<|//|$)", line)):
            functions[-1][1][int(instruction[1], 16)] = " ".join(instruction[2].split())
    return functions


def successors(code: Function, address: int) -> Iterator[int]:
    if branch := BRANCH.match(code[address]):
        yield int(branch[2], 16)
    if code[address].split()[0] not in ("b", "br", "ret", "brk"):
        yield address + 4


def loops(code: Function) -> list[set[int]]:
    """The addresses in each natural loop."""
    before: dict[int, list[int]] = {address: [] for address in code}
    for address in code:
        for successor in successors(code, address):
            before.get(successor, []).append(address)
    found = []
    for head in (address for address in code if len(before[address]) > 1):
        body = {head}
        for tail in before[head]:
            # The edge closes a loop if no way from the function's start reaches it without passing the head.
            reached, waiting = {head}, [tail]
            while waiting:
                if (address := waiting.pop()) not in reached:
                    reached.add(address)
                    waiting += before[address]
            if all(before[address] for address in reached):
                body |= reached
        if len(body) > 1:
            found.append(body)
    return found


def inner_loops(kernel: Kernel, code: Function) -> list[list[str]]:
    """The loops that multiply, and hold no other that does."""
    busy = [body for body in loops(code) if kernel.products([code[address] for address in body])]
    inner = [body for body in busy if not any(other < body for other in busy)]
    return [[code[address] for address in sorted(body)] for body in inner]


def cycles(mca: str, core: str, loop: list[str]) -> float:
    """For one turn in which every instruction runs."""
    source = "\n".join(["top:", *(re.sub(r"0x\w+$", "top", at) if BRANCH.match(at) else at for at in loop)])
    command = [mca, "-mtriple=aarch64", f"-mcpu={core}", "-mattr=+dotprod,+i8mm", "-iterations=100"]
    report = subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / 100


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument(
        "--llvm-suffix", default="-19", help="of the tools' names; LLVM 19 has all the models"
    )
    parser.add_argument(
        "--show", metavar="LABEL", help="print the main loop of the kernels whose label has this"
    )
    options = parser.parse_args()
    mca = f"llvm-mca{options.llvm_suffix}"
    functions, faults = disassemble(f"llvm-objdump{options.llvm_suffix}", options.files), []

    print(f"| Loop | Instructions | Multiplying | {' | '.join(CORES)} |\n|---{'|--:' * (2 + len(CORES))}|")
    for kernel in KERNELS:
        own = [(name, code) for name, code in functions if re.search(kernel.functions, name)]
        found = [(name, loop) for name, code in own for loop in inner_loops(kernel, code)]
        for name, loop in found:
            if spills := [line for line in loop if VECTOR_ON_STACK.match(line)]:
                faults.append(f"{kernel.label}: {len(spills)} of {len(loop)} instructions spill, in {name}")
        main_loop = kernel.main_loop([loop for _, loop in found])
        if main_loop is None:
            counts = sorted({len(kernel.products(loop)) for _, loop in found})
            faults.append(f"{kernel.label}: no loop has {kernel.multiplies} multiplications; found {counts}")
            continue
        work = sum(kernel.opcodes[line.split()[0]] for line in kernel.products(main_loop))
        cells = [
            f"{work / cycles(mca, core, main_loop):.1f}" if has_i8mm or not kernel.needs_i8mm else ""
            for core, has_i8mm in CORES.items()
        ]
        print(f"| {kernel.label} | {len(main_loop)} | {kernel.multiplies} | {' | '.join(cells)} |")
        if options.show and options.show in kernel.label:
            print(*main_loop, sep="\n")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
