"""A random forest. scikit-learn grows it; kept as tensors, it is saved and exported like any network."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from sklearn.ensemble import RandomForestClassifier

TREES = 64
MAX_LEAVES = 128
MAX_DEPTH = 16
NODES = 2 * MAX_LEAVES  # room for each tree
FLOOR = 1e-6  # keeps the log of a class with no votes finite


class Forest(nn.Module):
    """All trees' nodes in one table. A leaf leads to itself, so every walk takes MAX_DEPTH steps."""

    feature: Tensor
    threshold: Tensor
    left: Tensor
    right: Tensor
    shares: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        for name in "feature", "left", "right":
            self.register_buffer(name, torch.zeros(TREES * NODES, dtype=torch.int64))
        self.register_buffer("threshold", torch.zeros(TREES * NODES))
        self.register_buffer("shares", torch.zeros(TREES * NODES, classes))

    def grow(self, inputs: Tensor, targets: Tensor, seed: int) -> "RandomForestClassifier":
        from sklearn.ensemble import RandomForestClassifier  # slow, and no other architecture needs it

        forest = RandomForestClassifier(
            TREES, max_depth=MAX_DEPTH, max_leaf_nodes=MAX_LEAVES, random_state=seed
        )
        for number, estimator in enumerate(forest.fit(inputs.numpy(), targets.numpy())):
            tree, root = estimator.tree_, number * NODES
            nodes, leaf = root + np.arange(tree.node_count), tree.children_left < 0
            self.feature[nodes] = torch.tensor(np.where(leaf, 0, tree.feature))
            self.threshold[nodes] = torch.tensor(tree.threshold, dtype=torch.float32)
            self.left[nodes] = torch.tensor(np.where(leaf, nodes, root + tree.children_left))
            self.right[nodes] = torch.tensor(np.where(leaf, nodes, root + tree.children_right))
            self.shares[nodes[:, None], forest.classes_] = torch.tensor(tree.value[:, 0], dtype=torch.float32)
        return forest

    def forward(self, x: Tensor) -> Tensor:
        nodes = (NODES * torch.arange(TREES)).expand(x.shape[0], TREES)

        def at(table: Tensor) -> Tensor:
            return table[None].gather(1, nodes.reshape(1, -1)).view(-1, TREES)

        for _ in range(MAX_DEPTH):
            nodes = torch.where(
                x.gather(1, at(self.feature)) <= at(self.threshold), at(self.left), at(self.right)
            )
        return (nn.functional.embedding(nodes, self.shares).mean(1) + FLOOR).log()
