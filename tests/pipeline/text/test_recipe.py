"""Sentence encoders give the vectors that sentence-transformers itself gives."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Dense, Normalize, Transformer
from sentence_transformers.sentence_transformer.modules import Pooling
from tiny_encoder import WIDTH, build_tiny_encoder
from transformers import AutoTokenizer, T5Config, T5EncoderModel

from cassim.model.errors import CassimError
from cassim.pipeline.settings import Settings
from cassim.pipeline.text.embed import cache_folder, embed, encoder_identity
from cassim.pipeline.text.encoder import LENGTH_STEP, Encoder
from cassim.pipeline.text.recipe import PLAIN_MEAN, from_modules, read_json, read_recipe
from cassim.pipeline.text.space import embed_in_space, fit_text_space

TEXTS = ["A rather LONGER sentence", " hi\n", "สวัสดี", "word " * 500, "no"]
POSTS = pl.DataFrame({"message_id": list("abcde"), "text": TEXTS})


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return str(build_tiny_encoder(tmp_path_factory.mktemp("base")))


def save(base, folder, pooling="mean", layers=(), include_prompt=True, length=100, safe=True, **options):
    modules = [Transformer(base, max_seq_length=length), Pooling(WIDTH, pooling, include_prompt), *layers]
    SentenceTransformer(modules=modules, **options).save(str(folder), create_model_card=False, safe_serialization=safe)
    return str(folder)


def assert_as_the_library(encoder):
    expected = SentenceTransformer(encoder, device="cpu").encode(TEXTS)
    np.testing.assert_allclose(Encoder(encoder, "cpu", bfloat16=False).encode(TEXTS), expected, atol=2e-5)


@pytest.mark.parametrize("include_prompt", [True, False])
@pytest.mark.parametrize("step", [1, 8])
def test_every_pooling_with_a_prompt_whatever_the_padding(base, tmp_path, monkeypatch, include_prompt, step):
    monkeypatch.setitem(LENGTH_STEP, "cpu", step)
    prompts = {"prompts": {"query": "query: ", "document": "passage: "}, "default_prompt_name": "document"}
    assert_as_the_library(save(base, tmp_path, Pooling.POOLING_MODES, include_prompt=include_prompt, **prompts))


@pytest.mark.parametrize("safe", [True, False])
def test_dense_layers_normalisation_and_a_cut_width(base, tmp_path, safe):
    layers = [Dense(WIDTH, 16, use_residual=True), Dense(16, 12, False, torch.nn.Identity()), Normalize()]
    assert_as_the_library(save(base, tmp_path, "cls", layers, safe=safe, truncate_dim=8))


def test_the_files_of_early_releases(base, tmp_path):
    shutil.copytree(base, tmp_path / "0_Transformer")
    (tmp_path / "1_Pooling").mkdir()
    modules = [
        {"idx": index, "name": str(index), "path": f"{index}_{kind}", "type": f"sentence_transformers.models.{kind}"}
        for index, kind in enumerate(["Transformer", "Pooling", "Normalize"])
    ]
    flags = {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": True, "pooling_mode_max_tokens": False}
    for name, content in {
        "modules.json": modules,
        "0_Transformer/sentence_bert_config.json": {"max_seq_length": 12, "do_lower_case": True},
        "1_Pooling/config.json": {"word_embedding_dimension": WIDTH} | flags,
    }.items():
        (tmp_path / name).write_text(json.dumps(content))
    assert_as_the_library(str(tmp_path))


def test_an_encoder_only_t5_that_reads_past_128_tokens(base, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(base)
    config = T5Config(vocab_size=len(tokenizer), d_model=WIDTH, d_kv=8, d_ff=16, num_layers=1, num_heads=2)
    for part in (tokenizer, T5EncoderModel(config)):
        part.save_pretrained(tmp_path / "t5")
    assert_as_the_library(save(str(tmp_path / "t5"), tmp_path / "sentence", length=256))


def test_a_module_that_we_cannot_run_is_named(base, tmp_path):
    modules = tmp_path / "modules.json"
    save(base, tmp_path, layers=[Normalize()])
    modules.write_text(json.dumps([*json.loads(modules.read_text()), {"path": "", "type": "custom.Normalize"}]))
    with pytest.raises(CassimError, match=r"custom\.Normalize: choose"):
        Encoder(str(tmp_path))


@pytest.mark.parametrize("lost", ["1_Pooling", "2_Dense"])
def test_a_copy_without_its_subfolders_is_refused(base, tmp_path, lost):
    save(base, tmp_path, layers=[Dense(WIDTH, 8)])
    shutil.rmtree(tmp_path / lost)
    with pytest.raises(CassimError, match=f"{lost}.* is missing"):
        Encoder(str(tmp_path))


def test_the_default_encoder_keeps_its_recipe_and_its_cache(tmp_path):
    name = Settings().encoder
    assert from_modules(name, read_json(name, "modules.json")) == read_recipe(name) == PLAIN_MEAN
    assert encoder_identity(name) == name
    assert cache_folder(tmp_path, name).name == "649de1a456d81ff7e5a64a8f"


def test_a_downloaded_model_is_read_without_the_hub(tmp_path, monkeypatch, caplog):
    repository = tmp_path / "models--some--plain"
    for name, content in {"refs/main": "0" * 40, f"snapshots/{'0' * 40}/config.json": "{}"}.items():
        (repository / name).parent.mkdir(parents=True)
        (repository / name).write_text(content)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert encoder_identity("some/plain") == "some/plain" and "modules.json" in caplog.text
    with pytest.raises(CassimError, match="check the name and the network"):
        encoder_identity("some/other")


def test_other_weights_in_a_subfolder_are_another_encoder(base, tmp_path):
    one, other = (save(base, tmp_path / name, layers=[Dense(WIDTH, 8)]) for name in ("one", "other"))
    assert encoder_identity(one) != encoder_identity(other)


def version_of(encoder, identity):
    space = {"centre": np.zeros(WIDTH, np.float32), "axes": np.eye(WIDTH, dtype=np.float32)}
    return SimpleNamespace(manifest=SimpleNamespace(encoder=identity, settings={"encoder": encoder}), text_space=space)


def test_a_version_that_learned_from_the_plain_mean_keeps_it_and_is_not_mixed(base, tmp_path):
    encoder, cache = save(base, tmp_path / "encoder", "cls", length=128), tmp_path / "cache"
    old, new = (version_of(encoder, encoder_identity(encoder, recipe)) for recipe in (PLAIN_MEAN, None))
    own, mean = (embed(POSTS, encoder=each, cache=cache, device="cpu") for each in (encoder, base))
    for version, table in ((old, mean), (new, own)):
        vectors = table["embedding"].to_numpy()
        expected = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        np.testing.assert_allclose(embed_in_space(POSTS, version, None, cache, "cpu"), expected, atol=1e-6)

    splits = POSTS.with_columns(role=pl.lit("train"))
    assert fit_text_space(own, splits, encoder=encoder, seed=0, previous=new) is new.text_space
    refitted = fit_text_space(own, splits, encoder=encoder, seed=0, previous=old)
    np.testing.assert_allclose(refitted["centre"], own["embedding"].to_numpy().mean(0), atol=1e-6)


def test_a_folder_that_lost_the_recipe_does_not_pass_for_its_hub_model(base):
    with pytest.raises(CassimError, match="not the encoder"):
        embed_in_space(POSTS, version_of("some/model", "some/model recipe:0123"), base, None, "cpu")
