"""Averages the weights of runs that went on from each other, which takes out much of what each learned by chance.

python pretraining/average.py first.safetensors second.safetensors --out src/forestock/demand/prior/weights.safetensors
"""

import argparse
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    runs = [load_file(path) for path in options.runs]
    means = {name: np.mean([run[name] for run in runs], 0, dtype=np.float32) for name in runs[0]}
    save_file({name: values.astype(np.float16) for name, values in means.items()}, options.out)


if __name__ == "__main__":
    main()
