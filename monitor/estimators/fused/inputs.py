"""The inputs of the fused estimator's regressions, computed for each image."""

from typing import Self

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor
from torch.nn.functional import normalize

from monitor.estimators.base import Array, Reference
from monitor.estimators.fused.adaptation import TEMPERATURE, WitnessHead
from monitor.estimators.softmax import certainty, fit_temperature
from monitor.inference.signals import Signals
from monitor.inference.top1 import Evidence

BANK_NEIGHBOURS, WINDOW_NEIGHBOURS = 10, 3
MAX_AT_ONCE = 1000
"""Neighbours within a window cost its square, so a large one is described in random parts."""
WINDOW_MEANS = (
    "adapted_support",
    "familiarity",
    "nearest_class",
    "witness_confidence",
    "clustering",
)
Columns = dict[str, Tensor]


class Inputs(BaseModel):
    """Computes each image's regression inputs, from its window and the labelled images."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    temperature: float
    head: WitnessHead
    bank_labels: Array
    bank_features: Array
    bank_witness: Array

    @classmethod
    def prepare(cls, reference: Reference) -> Self:
        bank = reference.bank
        return cls(
            temperature=fit_temperature(reference.clean),
            head=WitnessHead.fit(bank),
            bank_labels=bank.labels,
            bank_features=normalize(torch.from_numpy(bank.signals.features)).numpy(),
            bank_witness=bank.signals.witness,
        )

    def __call__(self, evidence: Evidence) -> Array:
        """Return a structured array, with one row an image and one named field an input."""
        order = np.argsort(evidence.signals.hashes, stable=True)
        parts = []
        for rows in np.array_split(order, -(-len(order) // MAX_AT_ONCE)):
            signals, frames = evidence.signals.take(rows), torch.from_numpy(evidence.frame_of[rows])
            # Repeats of a frame are one observation of the domain.
            weights = 1 / frames.bincount()[frames]
            columns = self._of_classifier(signals) | self._of_witness(signals, frames, weights)
            columns["hit"] = torch.from_numpy(evidence.hits[rows])
            columns["blank"] = torch.from_numpy(evidence.blank[rows])
            for name in WINDOW_MEANS:
                columns[f"window_{name}"] = (weights @ columns[name] / weights.sum()).expand(
                    len(rows)
                )
            parts.append(torch.stack([each.float() for each in columns.values()], 1))
        table = torch.cat(parts).numpy()[np.argsort(order)]
        return table.view([(name, np.float32) for name in columns])[:, 0]

    def _of_classifier(self, signals: Signals) -> Columns:
        logits, view_logits, features, embeddings, view_embeddings = map(
            torch.from_numpy,
            (
                signals.logits,
                signals.view_logits,
                signals.features,
                signals.embeddings,
                signals.view_embeddings,
            ),
        )
        logits, predicted = logits / self.temperature, torch.from_numpy(signals.predicted)[:, None]
        others = logits.scatter(1, predicted, -torch.inf).logsumexp(1)
        similarity, labels = self._in_bank(
            normalize(features), torch.from_numpy(self.bank_features)
        )
        return {
            "confidence": logits.softmax(1).amax(1),
            "margin": (logits.amax(1) - others).clamp(-3, 8),
            "certainty": torch.from_numpy(certainty(logits.numpy())),
            "energy": logits.logsumexp(1) - logits.mean(1),
            "view_support": _at((view_logits / self.temperature).softmax(1), predicted),
            "view_similarity": (embeddings * view_embeddings).sum(1),
            "bank_similarity": similarity.mean(1),
            "bank_support": _share(labels == predicted),
        }

    def _of_witness(self, signals: Signals, frames: Tensor, weights: Tensor) -> Columns:
        predicted = torch.from_numpy(signals.predicted)[:, None]
        embedded = self.head.embed(signals.witness)
        known = torch.from_numpy(self.head.classes)
        cosines, adapted = torch.full(signals.logits.shape, -1.0), torch.zeros(signals.logits.shape)
        cosines[:, known] = self.head.cosines(embedded)
        adapted[:, known] = self.head.adapted(embedded, weights)
        plain, verdict = (cosines / TEMPERATURE).softmax(1), adapted.argmax(1, keepdim=True)
        support = _at(adapted, predicted)

        familiar, _ = self._in_bank(
            torch.from_numpy(signals.witness), torch.from_numpy(self.bank_witness)
        )
        _, labels = self._in_bank(embedded, self.head.embed(self.bank_witness))
        centred = normalize(embedded - weights @ embedded / weights.sum())
        closeness = centred @ centred.T - 4 * (frames[:, None] == frames)
        neighbours = closeness.topk(min(WINDOW_NEIGHBOURS, len(frames))).indices

        # A classifier that has collapsed onto one class is wrong about most of that class.
        claims = torch.zeros_like(adapted).scatter(1, predicted, 1)
        claimed, found = weights @ claims + 1, weights @ adapted + 1
        upheld = weights @ (claims * adapted) + weights @ support / weights.sum()
        return {
            "verdict": verdict[:, 0],
            "agrees": (verdict == predicted)[:, 0],
            "adapted_support": support,
            "adapted_odds": support.logit(0.0025),
            "plain_support": _at(plain, predicted),
            "plain_margin": _at(cosines, predicted) - cosines.scatter(1, predicted, -1).amax(1),
            "witness_bank_support": _share(labels == predicted),
            "neighbour_support": _share(predicted[neighbours, 0] == predicted),
            "class_support": (upheld / claimed)[predicted[:, 0]],
            "class_excess": (claimed / found).log().clamp(min=0)[predicted[:, 0]],
            "familiarity": familiar[:, :3].mean(1),
            "nearest_class": cosines.amax(1),
            "witness_confidence": adapted.amax(1),
            "witness_odds": -(1.001 - adapted.amax(1)).log(),
            "plain_confidence": plain.amax(1),
            "verdict_cosine": _at(cosines, verdict),
            "verdict_unchanged": cosines.argmax(1) == verdict[:, 0],
            "verdict_bank_support": _share(labels == verdict),
            "clustering": _share(verdict[neighbours, 0] == verdict),
        }

    def _in_bank(self, rows: Tensor, bank: Tensor) -> tuple[Tensor, Tensor]:
        """Return the similarities and labels of each row's nearest images in the bank."""
        similarity, nearest = (rows @ bank.T).topk(BANK_NEIGHBOURS)
        return similarity, torch.from_numpy(self.bank_labels)[nearest]


def _at(table: Tensor, columns: Tensor) -> Tensor:
    return table.gather(1, columns)[:, 0]


def _share(matches: Tensor) -> Tensor:
    return matches.float().mean(1)
