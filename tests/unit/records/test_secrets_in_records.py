import pytest

from dlstrata.records import output_log, secrets
from dlstrata.records.output_log import OutputLog
from dlstrata.records.secrets import Secrets

TOKEN = "hf_" + "a1B2" * 8


@pytest.mark.parametrize(
    ("variables", "unseen", "words", "hidden"),
    [
        ({"WANDB_API_KEY": "plain"}, [], [], ["plain"]),
        ({"db_pass": "hunter two"}, [], [], ["hunter two"]),
        ({"ANY": "hunter2"}, ["ANY"], [], ["hunter2"]),
        ({"AWS_SECRET_ACCESS_KEY": "/" + "aB3" * 13}, [], [], ["/" + "aB3" * 13]),
        ({}, [], ["sh", "-c", "WANDB_API_KEY=abcd1234 python train.py"], ["abcd1234"]),
        ({}, [], ["sh", "-c", "curl -u me:pw12 -H 'Authorization: Bearer a.b9' x"], ["pw12", "a.b9"]),
        ({"MAX_TOKENS": "100000", "LR": "1.5e-4", "KEY_DIM": "wide"}, ["LR"], [], []),
        ({"DATA": "data/cifar10/train/batches", "RUN": "resnet50lr001batch128seed1"}, [], [], []),
        ({}, [], ["--key", "resnet50", "--hf_model_name_or_path", "x"], []),
        ({"ANY": "0123456789abcdef01234567"}, [], [], ["0123456789abcdef01234567"]),
        ({"URL": "mongodb://me:s3cr3t@db.example/x"}, [], [], ["s3cr3t"]),
        ({}, [], ["--password", "two words"], ["two words"]),
        ({}, [], ["--api-key=abcd"], ["abcd"]),
        ({}, [], ["--comet_token", "k3yk3yk3y"], ["k3yk3yk3y"]),
        ({}, [], ["sh", "-c", "fetch --password abcd && AUTH_TOKEN=a1b2c3d4e5 go"], ["abcd", "a1b2c3d4e5"]),
        ({}, [], [TOKEN], [TOKEN]),
        ({}, [], ["https://a.example/x?token=a1b2c3d4e5&dl=1"], ["a1b2c3d4e5"]),
        ({"SEED": "1234", "DATA": "/data/x", "USE_AUTH": "true"}, ["SEED", "DATA"], [], []),
        ({"TOKENIZER": "spacy", "KERAS_BACKEND": "theano", "MODEL": "resnet50"}, [], [], []),
        (
            {},
            [],
            ["--key", "label", "--eos_token", "</s>", "--max-tokens", "100000", "--secret", "--fast"],
            [],
        ),
    ],
)
def test_what_is_a_secret(variables, unseen, words, hidden):
    assert sorted(secrets.find(variables, unseen, words).values.values()) == sorted(hidden)


@pytest.mark.parametrize(
    "text",
    [
        "token = tokens[i]",
        "password = args.password",
        "key = 'accuracy'",
        "the secret sauce",
        "@decorator",
        "key: conv2d_1/kernel",
        "f(password=args.password)",
    ],
)
def test_ordinary_code_stays(text):
    assert Secrets({}).hide(text) == text


def test_a_common_word_is_hidden_only_where_it_was_given():
    found = secrets.find({"MODE": "train"}, ["MODE"], ["python", "train.py", "--password", "abc"])
    assert found.of_a_variable("MODE", "train") == "***"
    assert list(map(found.hide, ["train.py", "abc", "abcd", "MODE=train"])) == [
        "train.py",
        "***",
        "abcd",
        "MODE=***",
    ]


def test_a_sweeps_placeholder_is_no_secret():
    found = secrets.find({"CACHE_KEY": "{n}", "MY_TOKEN": "run_{n}"}, [], ["--auth", "run1234_{n}"], ["n"])
    assert found == Secrets({}, {})


def test_a_secret_that_arrives_in_pieces_is_hidden(tmp_path):
    log = OutputLog(tmp_path / "log", Secrets({"A": "open sesame"}))
    for byte in b"say open sesame \xff and open":
        log.add(bytes([byte]))
    log.close()
    assert (tmp_path / "log").read_bytes() == b"say *** \xff and open"


def test_a_long_output_keeps_its_start_and_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(output_log, "START", 4)
    monkeypatch.setattr(output_log, "END", 4)
    log = OutputLog(tmp_path / "log", Secrets({}))
    for number in range(10, 20):
        log.add(b"%d" % number)
    log.close()
    assert (tmp_path / "log").read_text() == "1011\ndlstrata: 12 bytes of output are left out here.\n1819"
