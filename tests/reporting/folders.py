"""Run folders written by hand, without any training."""

import hashlib
import json
import os
from datetime import UTC, datetime

import pandas as pd
import yaml

from fedqv.reporting.collect.layout import lay_out
from fedqv.reporting.collect.records import read_records
from fedqv.reporting.collect.versions import settle_versions

START = 1_700_000_000


def part(class_path, **arguments):
    return {"class_path": class_path, "init_args": arguments}


def fedqv(**arguments):
    return part("FedQV", **{"budget": 30.0, "theta": 0.2, "defence": None} | arguments)


class Folder:
    """Each run that is added finishes a minute after the one before."""

    def __init__(self, path):
        self.path = path
        self.clock = START

    def add(
        self,
        aggregator="FedAvg",
        attack="NoAttack",
        seed=0,
        acc=(50.0, 90.0),
        *,
        settings=None,
        labels=None,
        axes=None,
        columns=None,
        manifest=None,
        status="finished",
        code="",
    ):
        self.clock += 60
        config = config_of(aggregator, attack, seed, settings or {})
        digest = hashlib.sha256(repr([config, code, manifest]).encode()).hexdigest()[:10]
        run = self.path / f"sample-seed{seed}-{digest}"
        run.mkdir(parents=True)
        (run / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        os.utime(run / "config.yaml", (self.clock, self.clock))
        (run / "labels.json").write_text(json.dumps(labels or {}))
        if axes is not None:  # Without them it is a run of an earlier release.
            (run / "axes.json").write_text(json.dumps(axes))
        if status == "failed":
            (run / "error.txt").write_text("it raised <ValueError>\n\nTraceback")
            return run
        rounds = range(1, len(acc) + 1)
        metrics = {"round": rounds, "acc": acc, "asr": [100 - value for value in acc], "collapsed": 0} | (columns or {})
        pd.DataFrame(metrics).to_csv(run / "metrics.csv", index=False)
        votes = [(round, party, int(party == 2), 0.25, 30 - round) for round in rounds for party in range(4)]
        names = ["round", "party", "malicious", "weight", "budget"]
        pd.DataFrame(votes, columns=names).to_csv(run / "votes.csv", index=False)
        if status == "finished":
            finished = datetime.fromtimestamp(self.clock, UTC).isoformat()
            usual = {"format_version": 1, "results_version": 1, "rounds": len(acc), "data_checksum": "c0ffee" * 10}
            (run / "manifest.json").write_text(json.dumps(usual | {"finished": finished} | (manifest or {})))
        return run

    def add_seeds(self, aggregator, attack, last_values, **more):
        return [self.add(aggregator, attack, seed, (50.0, value), **more) for seed, value in enumerate(last_values)]

    def layout(self, rows=(), columns=()):
        records, self.notes = read_records(self.path)
        records, more = settle_versions(records)
        self.notes += more
        return lay_out(records, rows, columns)

    def sheet(self, rows=(), columns=()):
        (sheet,) = self.layout(rows, columns).sheets
        return sheet


def config_of(aggregator, attack, seed, settings):
    config = {
        "rounds": 2,
        "seed": seed,
        "malicious": 0.3,
        "attackers": None,
        "data": {"name": "sample", "root": None, "alpha": 0.9},
        "model": part("cnn", dropout=0.5),
        "aggregator": part(aggregator) if isinstance(aggregator, str) else aggregator,
        "attack": part(attack) if isinstance(attack, str) else attack,
        "privacy": {"clip": None, "noise": 0.0},
        "engine": "fused",
        "wandb": {"group": None},
        "trainer": {"callbacks": [], "logger": []},
        "out": "runs",
    }
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        (config[section] if section else config)[name] = value
    return config
