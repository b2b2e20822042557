"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each matrix's gradient statistics.

The features are strongly correlated, which slows plain Adam. optax has no such optimiser.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

EIGENBASIS_UPDATE_INTERVAL = 20  # in optimiser steps
BETA_2 = 0.995  # the decay rate of the variance and the covariances


class SoapMoments(NamedTuple):
    """The statistics of one array of shape (..., m, n). The field names are checkpoint keys."""

    momentum: Any  # (..., m, n)
    variance: Any  # (..., m, n), in the eigenbasis
    covariances: tuple[Any, Any]  # (..., m, m) of the rows, and (..., n, n) of the columns
    bases: tuple[Any, Any]  # the eigenvectors of the covariances


def scale_by_soap(beta_1: float = 0.9) -> optax.GradientTransformation:
    """Return SOAP as an optax transformation, with `beta_1` as the momentum's decay rate.

    Its state is the step count and a list of `SoapMoments`, one for each non-empty array.
    """

    def create_moments(array: Any) -> SoapMoments:
        # In NumPy, since JAX would compile each of these operations for each shape.
        tile_counts = (*array.shape[:-2], 1, 1)
        zeros = np.zeros(array.shape, np.float32)
        left_basis, right_basis = (
            np.tile(np.eye(size, dtype=np.float32), tile_counts) for size in array.shape[-2:]
        )
        return SoapMoments(
            zeros, zeros, (0 * left_basis, 0 * right_basis), (left_basis, right_basis)
        )

    def precondition_gradient(
        step_count: Any, gradient: Any, previous_moments: SoapMoments
    ) -> tuple[Any, SoapMoments]:
        gram_matrices = (gradient @ gradient.mT, gradient.mT @ gradient)
        covariances = optax.incremental_update(
            gram_matrices, previous_moments.covariances, 1 - BETA_2
        )

        def recompute_bases() -> Any:
            left_basis, right_basis = (jnp.linalg.eigh(covariance)[1] for covariance in covariances)
            left_weights = (left_basis.mT @ previous_moments.bases[0]) ** 2
            right_weights = (previous_moments.bases[1].mT @ right_basis) ** 2
            return (
                left_basis,
                right_basis,
            ), left_weights @ previous_moments.variance @ right_weights

        bases, variance = jax.lax.cond(
            step_count % EIGENBASIS_UPDATE_INTERVAL == 0,
            recompute_bases,
            lambda: (previous_moments.bases, previous_moments.variance),
        )
        left_basis, right_basis = bases
        momentum = beta_1 * previous_moments.momentum + (1 - beta_1) * gradient
        variance = BETA_2 * variance + (1 - BETA_2) * (left_basis.mT @ gradient @ right_basis) ** 2
        direction = (left_basis.mT @ momentum @ right_basis) / (1 - beta_1**step_count)
        direction /= jnp.sqrt(variance / (1 - BETA_2**step_count)) + 1e-8
        return left_basis @ direction @ right_basis.mT, SoapMoments(
            momentum, variance, covariances, bases
        )

    def create_state(parameters: Any) -> Any:
        parameter_arrays = jax.tree.leaves(parameters)
        return np.zeros((), np.int32), [
            create_moments(array) for array in parameter_arrays if array.size
        ]

    def transform_gradients(gradients: Any, optimiser_state: Any, parameters: Any = None) -> Any:
        step_count = optimiser_state[0] + 1
        gradient_arrays, tree_structure = jax.tree.flatten(gradients)
        non_empty_indices = [index for index, array in enumerate(gradient_arrays) if array.size]
        all_moments = []
        for index, previous_moments in zip(non_empty_indices, optimiser_state[1], strict=True):
            gradient_arrays[index], moments = precondition_gradient(
                step_count, gradient_arrays[index], previous_moments
            )
            all_moments.append(moments)
        return jax.tree.unflatten(tree_structure, gradient_arrays), (step_count, all_moments)

    return optax.GradientTransformation(create_state, transform_gradients)
