"""RNN-T on LibriSpeech's own files."""

import json
from pathlib import Path

import sentencepiece
from own_logs import faulted_keys, logged


def test_sentencepiece_reads_the_pieces_that_we_learn(trainmark, tmp_path, formats):
    speech = formats / "librispeech/LibriSpeech"
    assert (
        trainmark("data", "prepare", "rnnt", speech, "--word-pieces=100", "--out=data").returncode
        == 0
    )
    pieces = sentencepiece.SentencePieceProcessor(
        model_file=str(tmp_path / "data/word_pieces.model")
    )
    texts = [
        entry["transcript"] for entry in json.loads((tmp_path / "data/train.json").read_text())
    ]
    assert (len(pieces), len(texts)) == (100, 35)
    assert pieces.decode(pieces.encode(texts)) == texts


def test_a_closed_log_lacks_only_its_accuracy_and_evaluation_set(trainmark, tmp_path, formats):
    speech, pieces = formats / "librispeech/LibriSpeech", formats / "sentencepiece/test_model.model"
    assert (
        trainmark("data", "prepare", "rnnt", speech, "--vocab", pieces, "--out=data").returncode
        == 0
    )
    options = ["--preset=reference", "--data=data", "--max-steps=2", "--set=batch_size=2"]
    ran = trainmark("run", "rnnt", *options, "--log=log.txt")
    assert ran.returncode == 1 and "after 2 steps" in ran.stderr
    assert faulted_keys(tmp_path / "log.txt") == {"eval_accuracy", "eval_samples"}


def test_word_pieces_that_cannot_spell_the_transcripts_are_refused(trainmark, tmp_path, formats):
    sound = str(formats / "librispeech/dev-clean-flac/2412-153948-0000.flac")
    entry = {
        "files": [{"fname": sound}],
        "transcript": "IF THE READER",
        "original_num_samples": 1.0,
    }
    (tmp_path / "upper.json").write_text(json.dumps([entry]))
    pieces = formats / "sentencepiece/librispeech_bpe_1000.model"
    ran = trainmark(
        "data",
        "prepare",
        "rnnt",
        "upper.json",
        "--eval=upper.json",
        "--vocab",
        pieces,
        "--out=data",
        refused=True,
    )
    assert "cannot spell" in ran.stderr


def test_a_small_model_learns_two_chapters_by_heart(trainmark, tmp_path, formats):
    speech = formats / "librispeech/LibriSpeech"
    assert (
        trainmark(
            "data", "prepare", "rnnt", speech, "--eval", speech, "--word-pieces=200", "--out=data"
        ).returncode
        == 0
    )
    config = Path(__file__).resolve().parents[2] / "benchmarks/rnnt/by-heart.toml"
    ran = trainmark("run", "rnnt", "--data=data", "--config", config, "--seed=1", "--threads=2")
    assert ran.returncode == 0 and logged(ran.stdout, "eval_samples") == [38]
    assert logged(ran.stdout, "eval_accuracy")[-1] < 0.1
