"""Who adopts next: the network and boosted trees each score a frontier's candidates, and their scores are averaged."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from cassim.model.arrays import Arrays, nest, part_of
from cassim.model.cascades import Cases, Examples
from cassim.model.evidence.candidates import SOURCES
from cassim.model.evidence.case_features import timing_features
from cassim.model.evidence.frontier import Frontiers
from cassim.model.evidence.user_features import HEADLINES, PARTS, USER_FEATURES
from cassim.model.metrics import TOP
from cassim.model.network.batch import Batch, frontier_batches
from cassim.model.network.blocks import pick_device
from cassim.model.network.training import load_weights, steps_per_epoch, train, weights_of
from cassim.model.options import Options
from cassim.model.plus.cuts import circumstances, distance_from_usual
from cassim.model.plus.network import Inputs, Ranker, ranking_loss
from cassim.model.ragged import Array
from cassim.model.regressors import fit_scaler, fit_trees, predict_trees, standardise
from cassim.model.world import World

MIN_STEPS, MIN_EPOCHS = 240, 3
TIMING_COLUMNS = [0, 1, 6, 8, 11]
CASE_COLUMNS = len(TIMING_COLUMNS) + 3  # the last features, which are the same throughout a case
PROSPECT_COLUMNS = [*(USER_FEATURES + SOURCES + column for column in HEADLINES), *range(-CASE_COLUMNS, 0)]
TREES = {
    "max_iter": 150,
    "learning_rate": 0.05,
    "max_leaf_nodes": 16,
    "min_samples_leaf": 100,
    "l2_regularization": 30,
    "max_features": 0.15,
    "max_bins": 63,
}


class Described(NamedTuple):
    """A batch of frontiers. `rows` says which cases they belong to, and the other arrays run over nodes."""

    rows: Array
    case: Array
    user: Array
    is_candidate: Array
    features: Array
    batch: Batch


class Labelled(NamedTuple):
    inputs: Inputs
    adopted: Tensor
    weight: Tensor


def describe(world: World, cases: Cases, windows: Array, options: Options) -> Iterator[Described]:
    timing = timing_features(cases, world.task.horizon)[:, TIMING_COLUMNS]
    about_case = np.column_stack([timing, circumstances(world, cases, windows)[:, :3]])
    for rows, frontiers, batch in frontier_batches(world, cases, options, describe=True):
        features = node_features(frontiers, about_case[rows], options.without)
        yield Described(rows, frontiers.case, frontiers.user, frontiers.is_candidate, features, batch)


def node_features(frontiers: Frontiers, about_case: Array, without: tuple[str, ...]) -> Array:
    """Each piece of evidence relative to the other candidates' and as it is; then what is known of the case."""
    case, evidence = frontiers.case, frontiers.evidence
    if "evidence" in without:
        evidence[:] = 0
    if "content" in without:
        evidence[:, PARTS["content"]] = 0
    members = csr_array(
        (np.ones(len(case), np.float32), np.arange(len(case)), frontiers.ptr), (len(about_case), len(case))
    )
    mean = members @ evidence / np.maximum(members @ frontiers.is_candidate, 1)[:, None]
    relative, plain = np.log1p(evidence / (mean + 1e-12)[case]), np.log1p(4 * evidence[:, :USER_FEATURES])
    return np.column_stack([relative, plain, frontiers.delay, about_case[case]])


def is_usual(world: World, cases: Cases) -> Array:
    return (distance_from_usual(world.task, cases) < 1) & (cases.observed >= world.task.min_observed)


def example_weights(world: World, examples: Examples) -> Array:
    """What one adopter is worth: as in MAP@100, every message counts alike however many it gains."""
    return np.where(is_usual(world, examples.cases), 1, 0.5) / np.clip(examples.outcomes.new, 1, TOP)


def adopted(part: Described, examples: Examples) -> Array:
    return examples.outcomes.take(part.rows).adopted(part.case, part.user)


def fit_scorers(
    world: World,
    examples: Examples,
    parts: Sequence[Described],
    held_out: Examples | None,
    options: Options,
    checkpoint: Path | None,
) -> Arrays:
    """The scaler, the network with its training curve, and the trees. `parts` describe `examples`."""
    state = nest("scaler", fit_scaler(np.concatenate([part.features[::3] for part in parts[:64]])))
    state["text_width"] = np.array([examples.cases.early.text.shape[1]])
    torch.manual_seed(options.seed)
    network = build_network(state, options)

    def loss(labelled: Labelled) -> Tensor:
        return ranking_loss(network(labelled.inputs), labelled.inputs.batch, labelled.adopted, labelled.weight)

    batches = label(state, world, examples, parts)
    checks = (
        label(state, world, held_out, describe(world, held_out.cases, held_out.outcomes.window, options))
        if held_out
        else []
    )
    epochs = min(options.epochs, max(MIN_EPOCHS, math.ceil(MIN_STEPS / steps_per_epoch(len(batches)))))
    schedule = replace(options, epochs=epochs, learning_rate=1.7 * options.learning_rate)
    state["curve"] = train(network, loss, batches, checks, schedule, checkpoint, stop_early=False)
    state |= nest("network", weights_of(network))
    if "trees" not in options.without:
        state |= nest("trees", fit_ranking_trees(world, examples, parts, options.seed))
    return state


def label(state: Arrays, world: World, examples: Examples, parts: Iterable[Described]) -> list[Labelled]:
    worth, batches = example_weights(world, examples), []
    for part in parts:
        hit = adopted(part, examples)
        targets = (part.batch.early.new_tensor(target) for target in (hit, hit * worth[part.rows][part.case]))
        batches.append(Labelled(network_inputs(state, part), *targets))
    mean = sum(float(batch.weight.sum()) for batch in batches) / examples.cases.n
    return [batch._replace(weight=batch.weight / max(mean, 1e-9)) for batch in batches]


def fit_ranking_trees(world: World, examples: Examples, parts: Sequence[Described], seed: int) -> Arrays:
    """Sampled non-adopters weigh the same against the adopters in every case, so that only ranks are learned."""
    random, worth, samples = np.random.default_rng(seed), example_weights(world, examples), []
    for part in parts:
        hit = adopted(part, examples)
        hits = np.bincount(part.case, hit, len(part.rows))[part.case]
        rank = np.arange(len(hit)) - np.searchsorted(part.case, part.case)
        chance = np.where(hit, 1, 0.5 * np.sqrt(10 / (rank + 10)))
        kept = part.is_candidate & (hits > 0) & (random.random(len(hit)) < chance)
        weight = worth[part.rows][part.case] * np.where(hit, 1, hits / 5) / chance
        samples.append((part.features[kept, :-CASE_COLUMNS], hit[kept], weight[kept]))
    features, hit, weight = (np.concatenate(column) for column in zip(*samples, strict=True))
    return fit_trees(
        features, hit, weight * len(weight) / max(weight.sum(), 1e-9), classify=True, random_state=seed, **TREES
    )


def build_network(state: Arrays, options: Options) -> Ranker:
    layers = 0 if "simulation" in options.without else options.layers
    network = Ranker(len(state["scaler/mean"]), options.hidden, layers, int(state["text_width"][0]))
    if weights := part_of(state, "network"):
        load_weights(network, weights)
    return network.to(pick_device(options.device))


def network_inputs(state: Arrays, part: Described) -> Inputs:
    standard = standardise(part_of(state, "scaler"), part.features)
    return Inputs(part.batch, torch.as_tensor(standard, device=part.batch.case.device).half())


@torch.no_grad()
def log_shares(state: Arrays, network: Ranker, part: Described) -> Array:
    """For each candidate, the log of their share of their case's expected adopters."""
    score = network(network_inputs(state, part)).cpu().numpy()[part.is_candidate].astype(np.float64)
    if trees := part_of(state, "trees"):
        score = (score + predict_trees(trees, part.features[part.is_candidate])) / 2
    case = part.case[part.is_candidate]
    return score - np.log(np.bincount(case, np.exp(score))[case])
