import pytest
import yaml

BAD_FLAGS = [
    ("--rouns 3", "did you mean 'rounds'"),
    ("--lr 0.1", "did you mean 'local.lr'"),
    ("--data.partys 5", "did you mean 'data.parties'"),
    ("--agregator.theta 0.1", "did you mean 'aggregator.theta'"),
    ("--aggregator FedQB", "did you mean 'FedQV'"),
    ("--attack Backdor", "did you mean 'Backdoor'"),
    ("--aggregator.thetta 0.1", "did you mean 'theta'"),
    ("--aggregator.theta 0.7", "theta"),
    ("--aggregator.size_unit sample", "did you mean 'samples'"),
    ("--aggregator.defence.f 1", "aggregator.defence is not set"),
    ("--aggregator nowhere.Rule", "nowhere.py"),
    ("--aggregator torch.nn.Linear", "subclass of Aggregator"),
    ("--aggregator TrimmedMean --aggregator.f 5", "TrimmedMean"),
    ("--malicious 30", "write 0.3"),
    ("--per_round 200", "above data.parties (100)"),
    ("--rounds 0", "rounds must be at least 1"),
    ("--rounds ten", "rounds must be a whole number"),
    ("--seed [0,1]", "under `grid`"),
    ("--local.lr 0,01", "local.lr must be a number"),
    ("--attack Backdoor --attack.target 10", "attack.target"),
    ("--attack LabelFlip --attackers_per_round 11", "from 0 to 10"),
    ("--attack_rounds [5,2]", "[first, last]"),
    ("--attackers [100]", "from 0 to 99"),
    ("--engine fused --model mlp", "not the built-in cnn"),
    ("--engine fused --local.precision bf16-mixed", "local.precision"),
    ("--data.name mnsit", "did you mean 'mnist'"),
    ("--data mnist", "data.name"),
    ("--config absent.yaml", "absent.yaml"),
    ("--dryrun", "did you mean 'dry_run'"),
    ("--rounds", "needs a value"),
    ("my.yaml", "--config my.yaml"),
    ("--shard 0/4", "K/N"),
    ("--executor rey", "did you mean 'ray'"),
    ("--grid.seed [0,-1]", "seed must be 0 or more"),
    ("--model resnet18 --data.parties 3000 --per_round 3000", "needs at least 134"),
    ("--model mlp --model.width 100000 --model.depth 100", "needs at least 3,960"),
    ("--model mlp --model.width 1000000", "width is above its limit of 100,000"),
    ("--data.image_size 2000", "data.image_size is above its limit of 1,024"),
    ("--local.epochs 10000000000", "local.epochs is above its limit of 10,000"),
    ("--workers 100000", "workers is above its limit of 4,096"),
    ("--seed " + "9" * 400, "seed has 400 digits"),
    ("--seed " + "9" * 50, "seed is above its limit"),
    ("--trainer.callbacks [EarlyStoping]", "did you mean 'EarlyStopping'"),
]
BAD_FILES = [
    ("rounds: 3\nrounds: 4\n", "line 2: 'rounds' is given twice"),
    ("local:\n\tlr: 0.1\n", "tabs"),
    ("# nothing\n", "is empty"),
    ("- rounds\n", "must hold settings"),
    ("grid:\n  seed: 3\n", "grid.seed must be a list"),
    ("grid:\n  seed: []\n", "grid.seed is empty"),
    ("grid:\n  sed: [1]\n", "did you mean 'seed'"),
    ("rounds:\n", "not empty"),
    ("rounds: 1.000\n", "could be 1 or 1000"),
    ("rounds: 1:30\n", "rounds must be a whole number"),
    ("rounds: 0x10\n", "rounds must be a whole number"),
    ("rounds: !!python/object/apply:int [3]\n", "not valid YAML"),
    ("rounds: " + "[" * 5000, "nested more than 20"),
    ("a: &a [*a]\n", "nested more than 20"),
    ("a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(9)), "50,000 values"),
    ("#" * 300_000, "256 KiB"),
    (yaml.safe_dump({"grid": {"seed": list(range(200)), "rounds": list(range(1, 200))}}), "39,800 cells"),
]


def assert_refused(result, folder, words):
    status, out, err = result
    assert status != 0
    assert out == ""
    assert err.startswith("error: ") and err.count("\n") == 1
    assert words in err
    assert not (folder / "runs").exists()


@pytest.mark.parametrize(("flags", "words"), BAD_FLAGS)
def test_a_bad_flag_gets_one_line(cli, folder, monkeypatch, flags, words):
    monkeypatch.setenv("FEDQV_MAX_MEMORY_GB", "100")
    assert_refused(cli("fit", *flags.split()), folder, words)


@pytest.mark.parametrize(("text", "words"), BAD_FILES, ids=[words for _, words in BAD_FILES])
def test_a_bad_file_gets_one_line(cli, folder, text, words):
    (folder / "bad.yaml").write_text(text)
    assert_refused(cli("fit", "--config", "bad.yaml"), folder, words)


def test_an_unwritable_out(cli, folder):
    (folder / "taken").write_text("mine")
    assert_refused(cli("fit", "--out", "taken/runs"), folder, "out: cannot write to taken/runs")
    assert (folder / "taken").read_text() == "mine"


def test_an_unknown_command(cli, folder):
    assert_refused(cli("fitt"), folder, "did you mean 'fit'")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize(("written", "meant"), [("MNIST", "mnist"), ("fashion_mnist", "fashion-mnist")])
def test_files_as_people_write_them(cli, folder, encoding, written, meant):
    text = f"data:\r\n  name: {written}\r\nlocal:\r\n  lr:\xa01e-3\r\nwandb:\r\nout: 2024\r\nattack: label_flip.\r\n"
    (folder / "windows.yaml").write_bytes(text.encode(encoding))
    status, out, _ = cli("fit", "--config", "windows.yaml", "--print_config")
    config = yaml.safe_load(out)
    assert (status, config["data"]["name"], config["local"]["lr"], config["out"]) == (0, meant, 0.001, "2024")
    assert config["attack"]["class_path"] == "LabelFlip"
