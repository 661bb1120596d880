"""The learned baselines of Table I, which map a pressure image to the counts of one pad."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor, nn
from torch.nn import functional

# Takes training images (train, 1, height, width), their targets (train, taxels) and test images (test, 1, height,
# width). Returns the predictions, shape (test, taxels).
Regressor = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

PIXELS_PER_TAXEL = 3  # Along each axis of a pressure image.
_NEIGHBOUR_COUNT = 3
_KERNEL_WIDTH_FACTORS = (0.25, 1, 4, 16)  # Multiples of the median squared distance between training images.
_RIDGE_PENALTIES = (1e-4, 1e-3, 1e-2, 0.1)
_EPSILON = 1e-9
_TRAINING_STEP_COUNT = 400
_BATCH_SIZE = 32
_MAX_LEARNING_RATE = 1e-2
_MLP_HIDDEN_SIZE = 128
_CNN_CHANNEL_COUNT = 8


class _KernelRidgeFit(NamedTuple):
    """The solution for one kernel width and one ridge penalty."""

    leave_one_out_mse: float
    kernel_width: float
    dual_coefficients: np.ndarray


def predict_with_neighbours(train_images: np.ndarray, targets: np.ndarray, test_images: np.ndarray) -> np.ndarray:
    """Average the targets of the nearest training images, weighted by the inverse squared distance."""
    distances = cdist(_flatten_images(test_images), _flatten_images(train_images))
    neighbour_indices = np.argsort(distances, axis=1)[:, :_NEIGHBOUR_COUNT]
    weights = 1 / (np.take_along_axis(distances, neighbour_indices, axis=1) + _EPSILON) ** 2
    return np.einsum("nk,nkt->nt", weights / weights.sum(axis=1, keepdims=True), targets[neighbour_indices])


def predict_with_kernel_ridge(train_images: np.ndarray, targets: np.ndarray, test_images: np.ndarray) -> np.ndarray:
    """Regress with the kernel exp(-‖x - y‖² / width). The width and the penalty minimize the leave-one-out error."""
    train_features = _flatten_images(train_images)
    squared_distances = cdist(train_features, train_features, "sqeuclidean")
    kernel_widths = (np.median(squared_distances) + _EPSILON) * np.array(_KERNEL_WIDTH_FACTORS)
    fits = (
        _fit_kernel_ridge(squared_distances, targets, kernel_width, penalty)
        for kernel_width, penalty in product(kernel_widths, _RIDGE_PENALTIES)
    )
    best_fit = min(fits, key=lambda fit: fit.leave_one_out_mse)
    test_distances = cdist(_flatten_images(test_images), train_features, "sqeuclidean")
    return np.exp(-test_distances / best_fit.kernel_width) @ best_fit.dual_coefficients


def predict_with_mlp(train_images: np.ndarray, targets: np.ndarray, test_images: np.ndarray) -> np.ndarray:
    """Train and evaluate a perceptron with two hidden layers."""
    network_factory = partial(_create_mlp, pixel_count=train_images[0].size, taxel_count=targets.shape[1])
    return _predict_with_network(network_factory, train_images, targets, test_images)


def predict_with_cnn(train_images: np.ndarray, targets: np.ndarray, test_images: np.ndarray) -> np.ndarray:
    """Train and evaluate a network with two convolutional layers."""
    network_factory = partial(_create_cnn, taxel_count=targets.shape[1])
    return _predict_with_network(network_factory, train_images, targets, test_images)


def train_network(
    network_factory: Callable[[], nn.Module], inputs: Tensor, targets: Tensor, step_count: int
) -> nn.Module:
    """Minimize the mean squared error with Adam. The result is deterministic, and the global RNG is unchanged.

    Args:
        network_factory: Creates the untrained network.
        inputs: Shape (examples, ...).
        targets: Shape (examples, ...). Non-finite elements are excluded from the loss.
        step_count: The number of optimizer steps.
    """
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = network_factory()
        optimizer = torch.optim.Adam(network.parameters(), fused=True)
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, _MAX_LEARNING_RATE, total_steps=step_count)
        for batch_indices in torch.randint(len(inputs), (step_count, _BATCH_SIZE)):
            batch_targets = targets[batch_indices]
            is_valid = batch_targets.isfinite()
            optimizer.zero_grad()
            loss = functional.mse_loss(network(inputs[batch_indices])[is_valid], batch_targets[is_valid])
            loss.backward()
            optimizer.step()
            scheduler.step()
    return network.requires_grad_(False)


def _fit_kernel_ridge(
    squared_distances: np.ndarray, targets: np.ndarray, kernel_width: float, penalty: float
) -> _KernelRidgeFit:
    """Solve α = (K + λI)⁻¹ y. The leave-one-out residual of example i is α_i divided by the inverse's entry (i, i)."""
    kernel = np.exp(-squared_distances / kernel_width)
    inverse = np.linalg.inv(kernel + penalty * np.eye(len(kernel)))
    dual_coefficients = inverse @ targets
    leave_one_out_residuals = dual_coefficients / np.diagonal(inverse)[:, None]
    return _KernelRidgeFit(float(np.mean(leave_one_out_residuals**2)), kernel_width, dual_coefficients)


def _predict_with_network(
    network_factory: Callable[[], nn.Module], train_images: np.ndarray, targets: np.ndarray, test_images: np.ndarray
) -> np.ndarray:
    to_tensor = partial(torch.tensor, dtype=torch.float32)
    network = train_network(network_factory, to_tensor(train_images), to_tensor(targets), _TRAINING_STEP_COUNT)
    return network(to_tensor(test_images)).numpy()


def _create_mlp(pixel_count: int, taxel_count: int) -> nn.Module:
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(pixel_count, _MLP_HIDDEN_SIZE),
        nn.ReLU(),
        nn.Linear(_MLP_HIDDEN_SIZE, _MLP_HIDDEN_SIZE),
        nn.ReLU(),
        nn.Linear(_MLP_HIDDEN_SIZE, taxel_count),
    )


def _create_cnn(taxel_count: int) -> nn.Module:
    return nn.Sequential(
        # One output position per taxel, with a receptive field of 3 x 3 taxels.
        nn.Conv2d(1, _CNN_CHANNEL_COUNT, 3 * PIXELS_PER_TAXEL, stride=PIXELS_PER_TAXEL, padding=PIXELS_PER_TAXEL),
        nn.ReLU(),
        nn.Conv2d(_CNN_CHANNEL_COUNT, _CNN_CHANNEL_COUNT, 3, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(_CNN_CHANNEL_COUNT * taxel_count, taxel_count),
    )


def _flatten_images(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), -1)
