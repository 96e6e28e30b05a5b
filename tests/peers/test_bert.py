"""BERT against transformers, and on other people's files."""

import h5py
import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from own_logs import faulted_keys, logged, settings
from safetensors.numpy import load_file

TOY = {"layers": 2, "width": 16, "heads": 2, "feed_forward": 24, "positions": 128}


def measure(trainmark, data, examples, **values):
    """The loss and accuracy of the starting weights, from one update that is too small to matter."""
    one_update = {"batch_size": examples, "micro_batch_size": examples, "training_steps": 1}
    options = settings(learning_rate=1e-30, dropout=0, **one_update, **values)
    log = trainmark(
        "run", "bert", "--preset=reference", "--data", data, "--save=saved", *options
    ).stdout
    return logged(log, "train_loss") + logged(log, "eval_accuracy")


def peer_measure(model, file):
    with h5py.File(file) as fields:
        fields = {name: torch.tensor(values[:]).long() for name, values in fields.items()}
    positions, words = fields["masked_lm_positions"], fields["masked_lm_ids"]
    labels = torch.full_like(fields["input_ids"], -100).scatter(1, positions, words)
    labels[:, 0] = -100
    with torch.no_grad():
        output = model.eval()(
            input_ids=fields["input_ids"],
            attention_mask=fields["input_mask"],
            token_type_ids=fields["segment_ids"],
            labels=labels,
            next_sentence_label=fields["next_sentence_labels"],
        )
    correct = output.prediction_logits.argmax(-1) == labels
    return [output.loss.item(), correct[labels >= 0].float().mean().item()]


def test_bert_base_agrees_with_transformers(trainmark, formats):
    name, folder = "google-bert/bert-base-uncased", formats / "bert"
    model = transformers.BertForPreTraining.from_pretrained(name, hidden_act="gelu_new")
    expected = peer_measure(model, folder / "sample_text.hdf5")
    files = {"train_files": "sample_text.tfrecord", "eval_files": "sample_text.hdf5"}
    base = {"layers": 12, "width": 768, "heads": 12, "feed_forward": 3072}
    checkpoint = hf_hub_download(name, "model.safetensors")
    found = measure(trainmark, folder, 45, checkpoint=checkpoint, **files, **base)
    assert found == pytest.approx(expected, rel=1e-5) and found[1] > 0.4


def test_an_nvidia_checkpoint_with_a_padded_vocabulary_loads(trainmark, tmp_path, formats):
    torch.manual_seed(0)
    config = transformers.BertConfig(
        num_hidden_layers=2,
        hidden_size=16,
        num_attention_heads=2,
        intermediate_size=24,
        max_position_embeddings=128,
        hidden_act="gelu_new",
        initializer_range=0.5,
    )
    model = transformers.BertForPreTraining(config)
    padded = {
        name: torch.cat([tensor, 0 * tensor[:6]]) if len(tensor) == 30522 else tensor
        for name, tensor in model.state_dict().items()
    }
    torch.save({"model": padded}, tmp_path / "model.ckpt-28252.pt")
    file = formats / "bert/sample_text.hdf5"
    found = measure(trainmark, ".", 45, train_files=file, eval_files=file, **TOY)
    assert found == pytest.approx(peer_measure(model, file), rel=1e-5)

    archive = bytearray((tmp_path / "model.ckpt-28252.pt").read_bytes())
    archive[len(archive) // 4] ^= 1
    (tmp_path / "flipped.pt").write_bytes(archive)
    assert (
        "is damaged"
        in trainmark(
            "probe", "bert", *settings(checkpoint="flipped.pt", **TOY), refused=True
        ).stderr
    )


def test_a_tensorflow_bundle_loads_transposed(trainmark, tmp_path, formats):
    row = {
        "input_ids": [1, 5, 2, 14, 2],
        "input_mask": [1] * 5,
        "segment_ids": [0, 0, 0, 1, 1],
        "masked_lm_positions": [3],
        "masked_lm_ids": [7],
        "next_sentence_labels": 1,
    }
    with h5py.File(tmp_path / "one.hdf5", "w") as file:
        for name, values in row.items():
            file[name] = np.array([values], np.int32)
    folder = formats / "tf_checkpoint"
    config = transformers.BertConfig.from_json_file(folder / "bert_config.json")
    shape = {
        "layers": 2,
        "width": 4,
        "heads": config.num_attention_heads,
        "vocabulary": 15,
        "feed_forward": config.intermediate_size,
        "positions": config.max_position_embeddings,
    }
    measure(
        trainmark, ".", 1, train_files="one.hdf5", eval_files="one.hdf5", checkpoint=folder, **shape
    )
    stored = next(folder.glob("*.data-*")).read_bytes()
    matrices = {
        name: values for name, values in load_file(tmp_path / "saved").items() if values.ndim == 2
    }
    assert len(matrices) == 18
    for name, values in matrices.items():
        is_kernel = "embeddings" not in name and "seq_relationship" not in name
        assert (values.T if is_kernel else values).tobytes() in stored, name


def test_a_closed_log_lacks_only_its_accuracy(trainmark, tmp_path, formats):
    texts = sorted((formats / "bert").glob("wiki_*"))
    assert trainmark("data", "prepare", "bert", *texts, "--out=data").returncode == 0
    options = ["--preset=reference", "--data=data", "--max-steps=2", *settings(batch_size=1)]
    assert trainmark("run", "bert", *options, "--log=log.txt").returncode == 1
    assert logged((tmp_path / "log.txt").read_text(), "train_samples") == [2]
    assert faulted_keys(tmp_path / "log.txt") == {"eval_accuracy"}


@pytest.mark.parametrize(
    ("file_options", "dataset_options"),
    [
        ({}, {"dtype": np.int64}),
        ({"libver": "latest"}, {"compression": "gzip", "shuffle": True, "fletcher32": True}),
        ({"userblock_size": 512}, {"dtype": ">u2", "chunks": True}),
        ({}, {"dtype": np.float32}),
        ({}, {"dtype": h5py.vlen_dtype(np.int16)}),
        ({"libver": "latest"}, {"dtype": h5py.vlen_dtype(np.int32), "compression": "gzip"}),
    ],
)
def test_every_way_to_store_hdf5_gives_the_same_examples(
    trainmark, tmp_path, formats, file_options, dataset_options
):
    # Thirty copies make several blocks of rows.
    with h5py.File(formats / "bert/sample_text.hdf5") as original:
        fields = {name: np.concatenate([values[:]] * 30) for name, values in original.items()}
    lengths = fields["input_mask"].sum(1)
    predictions = (fields["masked_lm_positions"] > 0).sum(1)
    is_ragged = h5py.check_vlen_dtype(np.dtype(dataset_options.get("dtype"))) is not None
    with h5py.File(tmp_path / "part_0.hdf5", "w", **file_options) as file:
        file["next_sentence_labels"] = fields.pop("next_sentence_labels").astype(bool)
        for name, rows in fields.items():
            if not is_ragged:
                file.create_dataset(name, data=rows, **dataset_options)
            elif name != "input_mask":
                dataset = file.create_dataset(name, len(rows), **dataset_options)
                for index, length in enumerate(predictions if "masked" in name else lengths):
                    dataset[index] = rows[index, :length]
    (tmp_path / "eval.tfrecord").symlink_to(formats / "bert/sample_text.tfrecord")

    # Every example is also one of the TFRecord file's, so they all count as leaked.
    said = trainmark("data", "verify", "bert", ".").stderr
    assert f"1350 training and 45 evaluation examples in 2 files, with {lengths.sum()} and" in said
    assert f"of which {predictions.sum()} and" in said and "45 of its 45 distinct" in said


def test_hdf5_that_is_not_read_is_named(trainmark, tmp_path):
    for name in ("eval", "part_0"):
        with h5py.File(tmp_path / f"{name}.hdf5", "w") as file:
            file["packed_input_len"] = [name == "eval"]
    assert "holds packed sequences" in trainmark("data", "verify", "bert", ".").stderr
