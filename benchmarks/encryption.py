"""What encrypted aggregation costs in CPU time and bytes, and how far it lands from the plain result.

python -m benchmarks.encryption [PARAMETERS ...]
"""

import argparse

import torch

from benchmarks.aggregators import PARTIES, cpu_seconds, made_up_round
from fedqv.aggregators import FedQV
from fedqv.experiments.store.manifest import hardware
from fedqv.privacy import PrivacySettings, secure


def measure(parameters: int) -> dict[str, str]:
    reports = made_up_round(parameters)
    rule = secure(FedQV(), PrivacySettings(encrypted=True))
    outcome, plain = rule(reports), FedQV()(reports)
    costs = rule.metrics()
    upload = costs["upload_bytes"] / PARTIES
    return {
        "Parameters": f"{parameters:,}",
        "Voters": str(int(outcome.weights.count_nonzero())),
        "Encrypting, per party (s)": f"{costs['encrypt_seconds'] / PARTIES:.3f}",
        "Server (s)": f"{costs['server_seconds']:.3f}",
        "Decrypting the sum (s)": f"{costs['decrypt_seconds']:.3f}",
        "Server without encryption (s)": f"{cpu_seconds(lambda: FedQV()(reports)):.3f}",
        "Upload, per party (MB)": f"{upload / 1e6:.1f}",
        "Upload, times float32": f"{upload / (4 * parameters):.1f}",
        "Download (MB)": f"{costs['download_bytes'] / 1e6:.1f}",
        "Largest difference from the plain update": f"{float((outcome.update - plain.update).abs().max()):.1e}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parameters", type=int, nargs="*", default=[21_840, 1_663_370])
    sizes = parser.parse_args().parameters
    torch.set_num_threads(1)
    print(hardware())
    columns = [measure(parameters) for parameters in sizes]
    for name in columns[0]:
        print(f"| {name} | {' | '.join(column[name] for column in columns)} |")


if __name__ == "__main__":
    main()
