"""How well a kernel explains a batch of rows: the slopes of a Gaussian process's log likelihood.

With C the kernel matrix plus the noise, and A = inv(C) @ targets, the slope of the log
likelihood by C is ``(A @ A.T - inv(C)) / 2`` (Rasmussen and Williams, 2006, section 5.4).
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from .._core.block import Array, Block
from .._core.linalg import invert
from ._units import softmax

_RIDGES = np.logspace(-8, 3, 45)
# Least squares follows single rows more closely than its likelihood asks. The logits are smooth
# already, and a blend gains most from two that differ.
_CLOSER = 0.1
_USUAL_RIDGE = 0.1
_RIDGE_DOUBT = 3.0  # the deviation of the prior on its logarithm: it matters on few rows only
_GROUP_STEP = 30.0  # outputs whose ridges round to the same power of this share a solve
_START_AMPLITUDE = 4.5  # the variance of logits
# Doubt about logits flattens their softmax (MacKay, 1992). His factor would be pi / 4 here, which
# leaves many clean classes underconfident.
_MODERATION = 0.4
_LEAST_CURVATURE = 0.1  # times a row's error: a confident mistake must not ask for a huge step


class Ridge(NamedTuple):
    """The noise of a row of weight 1, in variances of the process."""

    squares: Array  # (n_outputs,) for least squares on the targets
    logistic: float | None  # for the logits


class Slopes(NamedTuple):
    by_exponent: Array  # (n, n) by the logarithm of each entry of the kernel
    by_own: Array  # by the likelihood's own parameters
    loss: float  # of the batch's rows, each predicted from the others
    commit: Callable[[], None]  # stores what the batch has taught about its rows


class Likelihood(Protocol):
    start: Array  # its own parameters, as logarithms

    def slopes(self, kernel: Array, batch: Array, own: Array) -> Slopes:
        """`kernel` is among the rows in `batch`."""

    def ridge(self, kernel: Array, batch: Array, own: Array) -> Ridge:
        """Return the ridge to fit with, given the final kernel among some random rows."""


def _outer(coef: Array) -> Array:
    return np.dot(coef, coef.T.copy())  # without a copy, NumPy slowly mirrors one triangle


def _ridge_scores(kernel: Array, rows: Block) -> Array:
    """Return (len(_RIDGES), n_outputs) each output's log likelihood under each ridge."""
    roots = np.sqrt(rows.weights)
    values, vectors = np.linalg.eigh(kernel * roots * roots[:, None])
    variances = values.clip(0) + _RIDGES[:, None]
    misfits = (1 / variances) @ (vectors.T @ (rows.targets * roots[:, None])) ** 2
    return -(len(roots) * np.log(misfits + 1e-300) + np.log(variances).sum(axis=1)[:, None]) / 2


def _best_ridge(scores: Array) -> Array:
    prior = -((np.log(_RIDGES / _USUAL_RIDGE) / _RIDGE_DOUBT) ** 2) / 2
    return _RIDGES[(scores.T + prior).argmax(axis=-1)]


class GaussianLikelihood:
    """For real targets. Each output has its own amplitude, and each group of them its own noise."""

    def __init__(self, rows: Block, kernel: Array, batch: Array) -> None:
        self.rows, ridges = rows, np.log(_best_ridge(_ridge_scores(kernel, rows.take(batch))))
        self.groups = np.unique(np.round(ridges / np.log(_GROUP_STEP)), return_inverse=True)[1]
        self.start = np.bincount(self.groups, ridges) / np.bincount(self.groups)

    def slopes(self, kernel: Array, batch: Array, own: Array) -> Slopes:
        by_kernel, by_own = 0.0, (np.log(_USUAL_RIDGE) - own) / _RIDGE_DOUBT**2
        weights, losses = self.rows.weights[batch], np.zeros(len(batch))
        for group, ridge in enumerate(self._ridges(own)):
            targets, noise = self.rows.targets[batch][:, self.groups == group], ridge / weights
            inverse = invert(kernel + np.diag(noise))
            coef = inverse @ targets
            losses += (coef * coef).sum(axis=1) / inverse.diagonal() ** 2
            coef /= np.sqrt((coef * targets).mean(axis=0) * targets.shape[1] + 1e-300)
            # Outputs tend to be alike, so k of them count as the root of k.
            slope = (_outer(coef) - inverse) * (np.sqrt(targets.shape[1]) / 2)
            by_own[group] += slope.diagonal() @ noise
            by_kernel = by_kernel + slope
        loss = losses @ weights / weights.sum()
        return Slopes(by_exponent=by_kernel * kernel, by_own=by_own, loss=loss, commit=lambda: None)

    def _ridges(self, own: Array) -> Array:
        return np.exp(own).clip(_RIDGES[0], _RIDGES[-1])

    def ridge(self, kernel: Array, batch: Array, own: Array) -> Ridge:
        return Ridge(squares=self._ridges(own)[self.groups], logistic=None)


def _moderation(variances: Array) -> Array:
    return np.sqrt(1 + _MODERATION * variances)


class Sites(NamedTuple):
    """Noisy observations of the logits that act as the rows' labels do (Minka, 2001)."""

    logits: Array  # (n_rows, n_classes)
    precisions: Array  # (n_rows,) for a weight of 1, and shared by the classes
    ranks: Array  # (n_rows,) the number of directions in which the label really tells something

    @classmethod
    def of(cls, shares: Array, logits: Array, variances: Array) -> Sites:
        """Return the sites for class `shares`, given what the other rows say about their logits.

        This is one Newton step on the log loss, from the moderated logits.
        """
        moderation = _moderation(variances)
        predicted = softmax(logits / moderation[:, None])
        errors, squares = shares - predicted, np.einsum("ij,ij->i", predicted, predicted)
        # One number for the Hessian H = diag(p) - p p' is tr(H^2) / tr(H): exact for two classes.
        trace = (1 - squares).clip(1e-9)
        cubes = np.einsum("ij,ij,ij->i", predicted, predicted, predicted)
        curvature = ((squares - 2 * cubes + squares**2) / trace).clip(1e-7, 0.5)
        ranks = (trace / curvature).clip(1, max(shares.shape[1] - 1, 1))
        curvature = np.maximum(curvature, _LEAST_CURVATURE * np.abs(errors).max(axis=1))
        return cls(
            logits=logits + errors * (moderation / curvature)[:, None],
            precisions=curvature / np.maximum(moderation**2 - curvature * variances, 1),
            ranks=ranks,
        )

    @classmethod
    def first(cls, shares: Array, log_priors: Array) -> Sites:
        return cls.of(shares, np.broadcast_to(log_priors, shares.shape), np.ones(len(shares)))


def centred_logs(totals: Array) -> Array:
    logs = np.log(totals)
    return logs - logs.mean()


class SoftmaxLikelihood:
    """For class shares. Each batch refines its rows' sites, so these follow the kernel."""

    start = np.log([_START_AMPLITUDE])

    def __init__(self, rows: Block, priors: Array) -> None:
        self.rows, self.log_priors = rows, centred_logs(priors)
        self.sites = Sites.first(rows.targets, self.log_priors)

    def slopes(self, kernel: Array, batch: Array, own: Array) -> Slopes:
        shares, weights, sites = self.rows.targets[batch], self.rows.weights[batch], self.sites
        kernel, noise = kernel * np.exp(own[0]), 1 / (sites.precisions[batch] * weights)
        inverse = invert(kernel + np.diag(noise + 1e-9 * kernel.diagonal()))
        coef, precisions = (
            inverse @ (sites.logits[batch] - self.log_priors),
            inverse.diagonal().copy(),
        )
        roots = np.sqrt(sites.ranks[batch])
        inverse *= roots
        inverse *= roots[:, None]
        by_exponent = (_outer(coef) - inverse) * kernel / 2
        held_out = sites.logits[batch] - coef / precisions[:, None]
        variances = (1 / precisions - noise).clip(0, kernel[0, 0])
        refined = Sites.of(shares, held_out, variances)
        predicted = softmax(held_out / _moderation(variances)[:, None])
        loss = -weights @ (shares * np.log(predicted + 1e-300)).sum(axis=1) / weights.sum()

        def commit() -> None:
            sites.logits[batch], sites.ranks[batch] = refined.logits, refined.ranks
            sites.precisions[batch] = refined.precisions

        return Slopes(
            by_exponent=by_exponent, by_own=by_exponent.sum()[None], loss=loss, commit=commit
        )

    def ridge(self, kernel: Array, batch: Array, own: Array) -> Ridge:
        rows = self.rows.take(batch)
        centred = rows.targets - np.average(rows.targets, axis=0, weights=rows.weights)
        scores = _ridge_scores(kernel, rows._replace(targets=centred))
        best = _best_ridge(scores @ (centred.var(axis=0) / (centred.var(axis=0).sum() + 1e-300)))
        return Ridge(
            squares=np.full(centred.shape[1], _CLOSER * best), logistic=float(np.exp(-own[0]))
        )
