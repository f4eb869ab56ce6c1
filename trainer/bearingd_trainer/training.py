"""The training loop of window classifiers."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bearingd.errors import InputError
from bearingd_trainer.architectures.forest import Forest
from bearingd_trainer.batches import NO_CLASS, Batch, Batches
from bearingd_trainer.checkpoint import FILE, Checkpoint, Epoch, Run
from bearingd_trainer.datasets.records import labels_of
from bearingd_trainer.datasets.source import Source
from bearingd_trainer.datasets.splits import Split
from bearingd_trainer.recipe import Job, Recipe

MAX_GRADIENT = 1.0  # an LSTM's gradient over 2048 steps has spikes that would undo many epochs

# Told the run so far, and what share of its epochs is done, after each step and each checkpoint.
Report = Callable[[Run, float], None]


def fit(
    job: Job,
    split: Split,
    folder: Path,
    report: Report = lambda run, done: None,
    source: Source | None = None,
    parent: Checkpoint | None = None,
) -> Checkpoint:
    """Trains until validation stops improving, going on from the checkpoint in `folder` if there is one.

    Each epoch draws its randomness from the seed and its own number, so on a CPU a resumed run ends with the
    same weights as one that never stopped. With a `parent`, training starts from its weights.
    """
    recipe, labels = job.recipe, labels_of(split.train, job.recipe.fine_classes)
    digest = parent.digest() if parent else None
    fresh = Run(job=job, labels=labels, fingerprint=split.fingerprint(), parent=digest)
    checkpoint = _resume(fresh, folder)
    run = checkpoint.run
    run.source, run.split, run.inherited = source, split.name, parent.run.seen if parent else []
    run.seen = sorted({*split.seen(), *run.inherited})
    train, validation = Batches(split.train, labels, recipe), Batches(split.validation, labels, recipe)

    torch.manual_seed(job.seed)
    network = run.network(checkpoint.weights)
    if parent and not checkpoint.weights:
        _inherit(network, run, parent)
    forest = network[-1] if isinstance(network[-1], Forest) else None
    device = "cuda" if torch.cuda.is_available() and not forest else "cpu"
    network.to(device)
    optimizer = torch.optim.AdamW([{"params": network.parameters()}], weight_decay=recipe.weight_decay)
    if checkpoint.optimizer:
        optimizer.load_state_dict(checkpoint.optimizer)

    while not run.finished:
        started_s, cpu_started_s = time.monotonic(), time.process_time()
        rng = np.random.default_rng([job.seed, 1 + len(run.epochs)])
        torch.manual_seed(rng.integers(1 << 62))
        if forest:
            train_loss = _grow(network, forest, train, rng)
        else:
            train_loss = _descend(network, optimizer, train, rng, run, report, device)
        validation_loss, accuracy = _validate(network, validation, job.seed, device)
        _require_finite(validation_loss, run)
        run.device = torch.cuda.get_device_name() if device == "cuda" else device
        run.epochs.append(
            Epoch(
                train_loss=train_loss,
                validation_loss=validation_loss,
                validation_accuracy=accuracy,
                cpu_s=time.process_time() - cpu_started_s,
                wall_s=time.monotonic() - started_s,
            )
        )
        checkpoint.weights = {
            name: value.to("cpu", copy=True) for name, value in network.state_dict().items()
        }
        checkpoint.optimizer = optimizer.state_dict()
        if run.best_epoch == len(run.epochs):
            checkpoint.best_weights = checkpoint.weights
        checkpoint.save(folder)
        report(run, len(run.epochs) / recipe.epochs)
    checkpoint.save(folder)  # the recordings may have moved since a finished run
    return checkpoint


def learning_rate(recipe: Recipe, done: float) -> float:
    if done < recipe.warm_up:
        return recipe.learning_rate * done / recipe.warm_up
    return recipe.learning_rate * (1 + math.cos(math.pi * (done - recipe.warm_up) / (1 - recipe.warm_up))) / 2


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Gradients that fade over an LSTM's steps end in numbers so small that a CPU crawls over them."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_without_denormals()
def _descend(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    train: Batches,
    rng: np.random.Generator,
    run: Run,
    report: Report,
    device: str,
) -> float:
    """An epoch of gradient descent, and its mean loss."""
    recipe, batches, total = run.job.recipe, train.drawn(rng), 0.0
    network.train()
    for step in range(train.steps):
        done = (len(run.epochs) + (step + 0.5) / train.steps) / recipe.epochs
        optimizer.param_groups[0]["lr"] = learning_rate(recipe, done)
        optimizer.zero_grad()
        for _ in range(recipe.accumulate):
            loss = _loss(*_forward(network, next(batches), device)) / recipe.accumulate
            torch.autograd.backward(loss)
            total += loss.item()
        _require_finite(total, run)
        nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT)
        optimizer.step()
        report(run, done)
    return total / train.steps


@torch.no_grad()
def _grow(network: nn.Sequential, forest: Forest, train: Batches, rng: np.random.Generator) -> float:
    """A forest's epoch grows it anew."""
    drawn = [
        (network[0](torch.tensor(batch.inputs)), torch.tensor(batch.targets)) for batch in train.drawn(rng)
    ]
    inputs, targets = map(torch.cat, zip(*drawn, strict=True))
    inputs, targets = inputs[targets != NO_CLASS], targets[targets != NO_CLASS]
    forest.grow(inputs, targets, int(rng.integers(1 << 31)))
    return _loss(forest(inputs), targets).item()


@torch.no_grad()
def _validate(network: nn.Module, validation: Batches, seed: int, device: str) -> tuple[float, float]:
    """Loss and accuracy. Any noise is the same each time, so that epochs can be compared."""
    network.eval()
    loss = right = 0.0
    for batch in validation.in_order(np.random.default_rng([seed, 0])):
        logits, targets = _forward(network, batch, device)
        loss += _loss(logits, targets).item() * len(targets)
        right += (logits.argmax(1) == targets).sum().item()
    return loss / validation.windows, right / validation.windows


def _forward(network: nn.Module, batch: Batch, device: str) -> tuple[Tensor, Tensor]:
    return network(torch.from_numpy(batch.inputs).to(device)), torch.from_numpy(batch.targets).to(device)


def _loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy; for a window of no class, against equal probabilities."""
    named = cross_entropy(logits, targets, ignore_index=NO_CLASS, reduction="none")
    return torch.where(targets == NO_CLASS, -logits.log_softmax(1).mean(1), named).mean()


def _require_finite(loss: float, run: Run) -> None:
    if not math.isfinite(loss):
        raise InputError(
            f"the loss is not finite in epoch {len(run.epochs) + 1}: try a lower --learning-rate"
        )


def _resume(run: Run, folder: Path) -> Checkpoint:
    if not (folder / FILE).exists():
        return Checkpoint(run=run)
    checkpoint = Checkpoint.load(folder)
    saved = checkpoint.run
    if (saved.job, saved.parent, saved.fingerprint) != (run.job, run.parent, run.fingerprint):
        other = "other recordings" if (saved.job, saved.parent) == (run.job, run.parent) else "other options"
        raise InputError(f"{folder} holds a run with {other}: delete it, or choose another folder")
    return checkpoint


def _inherit(network: nn.Module, run: Run, parent: Checkpoint) -> None:
    """Takes the parent's weights, but for the last layer's where the classes differ."""
    layers = [name for name, module in network.named_modules() if isinstance(module, nn.Linear)]
    if not layers:
        raise InputError(f"a `{run.job.architecture}` can't be fine-tuned: train it afresh")
    weights = parent.best_weights
    if list(run.labels) != list(parent.run.labels):
        weights = {name: value for name, value in weights.items() if not name.startswith(f"{layers[-1]}.")}
    network.load_state_dict(network.state_dict() | weights)
