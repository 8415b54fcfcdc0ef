"""Compare the CPU time of one 20-token embedding with onnxruntime's, on one thread.

    pip install numpy onnxruntime
    python benches/embedder/compare.py

onnxruntime runs the very graph that tokenweir emits. tokenweir's time also covers the
tokenizer, the embedding tables and pooling. The two take turns, and the median counts.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

CARGO_BENCH = ["cargo", "bench", "--quiet", "--bench", "embedder", "--"]
TOKENS = 20
RUNS = 100
ROUNDS = 5
ALLOWED_RATIO = 1.3


def onnxruntime_milliseconds(model: Path) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    (embeddings,) = session.get_inputs()
    shape = (TOKENS, embeddings.shape[1])
    feed = {embeddings.name: np.random.default_rng(1).standard_normal(shape, np.float32)}
    session.run(None, feed)
    before = time.process_time()
    for _ in range(RUNS):
        session.run(None, feed)
    return (time.process_time() - before) / RUNS * 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", help="the benchmark, if it is already built")
    binary = parser.parse_args().binary
    command = [binary] if binary else CARGO_BENCH

    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*command, "export", folder], check=True)
        for _ in range(ROUNDS):
            ours.append(float(subprocess.check_output([*command, "time"])))
            theirs.append(onnxruntime_milliseconds(Path(folder) / "model.onnx"))

    for name, times in [("tokenweir", ours), (f"onnxruntime {onnxruntime.__version__}", theirs)]:
        print(f"{name}: {statistics.median(times):.2f} ms ({min(times):.2f} to {max(times):.2f})")
    ratio = statistics.median(ours) / statistics.median(theirs)
    print(f"ratio: {ratio:.2f}, allowed: {ALLOWED_RATIO}")
    return 0 if ratio <= ALLOWED_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
