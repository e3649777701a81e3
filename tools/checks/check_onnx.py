"""Translates each case to ONNX, checks the file, and compares ONNX Runtime's results with the expected ones.

A case may be refused, or may need a kernel that ONNX Runtime lacks. A wrong result fails the check.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import cases
import onnx
import onnxruntime
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel


def check(case: cases.Case, pteron: str, file: Path) -> tuple[str, str]:
    data = ["--data", str(case.data)] if case.data else []
    command = [pteron, "onnx", str(case.program), "--method", case.method, "-o", str(file), *data]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        return "refused" if done.returncode == 1 and not file.exists() else "WRONG", done.stderr.strip()
    onnx.checker.check_model(str(file), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(str(file), options)
    for inputs, outputs in case.calls():
        feed = {arg.name: inputs[int(arg.name.split("_")[1])].numpy() for arg in session.get_inputs()}
        results = session.run([f"output_{position}" for position in outputs], feed)
        for (position, expected), got in zip(outputs.items(), results, strict=True):
            if difference := case.difference(torch.from_numpy(got), expected):
                return "WRONG", f"output {position}: {difference}"
    return "matched", ""


def main() -> int:
    parser = cases.parser(__doc__)
    parser.add_argument("--at-least", type=int, default=1, help="how many cases must match")
    arguments = parser.parse_args()
    tally: Counter[str] = Counter()
    for case in cases.find(arguments.folders, arguments.only):
        with tempfile.TemporaryDirectory() as folder:
            try:
                verdict, why = check(case, arguments.pteron, Path(folder, "model.onnx"))
            except Exception as error:
                verdict, why = "no kernel" if isinstance(error, NoKernel) else "WRONG", str(error)
        tally[verdict] += 1
        if why:
            print(f"{verdict} {case.path}: {' '.join(why.split())[:300]}", flush=True)
    print(dict(tally))
    if tally["matched"] < arguments.at_least:
        print(f"at least {arguments.at_least} cases must match")
    return 1 if tally["WRONG"] or tally["matched"] < arguments.at_least else 0


if __name__ == "__main__":
    sys.exit(main())
