"""Cut the embedded sample from Fashion-MNIST: the first 600 training and 100 test images of each class.

    python scripts/cut_sample.py [FOLDER]

FOLDER holds the four gzipped IDX files. By default it is where Debian's dataset-fashion-mnist puts them.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np

from fedqv.data.readers import idx

TARGET = Path(__file__).resolve().parents[1] / "fedqv" / "data" / "sample" / "sample.npz"


def cut(folder: Path, prefix: str, per_class: int) -> tuple[np.ndarray, np.ndarray]:
    x, y = (
        idx.decode(gzip.decompress((folder / f"{prefix}-{kind}-ubyte.gz").read_bytes()))
        for kind in ("images-idx3", "labels-idx1")
    )
    rows = np.sort(np.concatenate([np.flatnonzero(y == label)[:per_class] for label in range(10)]))
    return x[rows], y[rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    folder = parser.parse_args().folder
    x_train, y_train = cut(folder, "train", 600)
    x_test, y_test = cut(folder, "t10k", 100)
    np.savez_compressed(TARGET, x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)


if __name__ == "__main__":
    main()
