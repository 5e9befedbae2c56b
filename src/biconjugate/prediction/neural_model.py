"""A network's values for a `Predictor`. h is a second head, which passes no gradient down."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Program, call
from biconjugate.foundation.streams import INITIALISATION, new_stream, seed_stream
from biconjugate.networks.arrays import zeros
from biconjugate.networks.heads import Head, Terms
from biconjugate.networks.network import Architecture, Network
from biconjugate.networks.optimizers import Optimizer, Trainable
from biconjugate.networks.parameters import Layout
from biconjugate.prediction import linear
from biconjugate.prediction.linear import Method
from biconjugate.prediction.transitions import (
    BEGIN,
    END,
    NOT_FINITE,
    TROUBLE,
    Rows,
    Transitions,
    row_of,
)
from biconjugate.rules import SEMI_GRADIENT, coefficients, next_secondary_coefficient

_EVALUATION_BLOCK = 64


class Batch(NamedTuple):
    """Samples lie along the last axis of all but `inputs`: first states, then their next states."""

    inputs: np.ndarray
    values: np.ndarray
    h: np.ndarray
    primary: np.ndarray  # The rule's coefficients.
    secondary: np.ndarray


class NeuralModel:
    def __init__(
        self,
        method: Method,
        size: int,
        outputs: int,
        hidden: Sequence[int],
        batch_size: int,
        seed: int,
    ) -> None:
        self._network, layout = Network(Architecture(size, hidden), outputs), Layout()
        self._head = Head(layout, "head", self._network.width, outputs)
        primary, secondary = _optimizers(method)
        self._primary = Trainable(self._network.layout, primary)
        self._theta = Trainable(layout, secondary)
        self._batch_size, self.cost = batch_size, self._network.layout.size // 8
        self._evaluators: dict[int, tuple[Program, np.ndarray, list[np.ndarray]]] = {}
        program, stream = Program(), new_stream()
        program.add(seed_stream, stream, seed, INITIALISATION)
        self._network.initialise(program, self._primary.weights, stream)
        program.run()

    def state(self) -> Mapping[str, np.ndarray]:
        return self._primary.state("values") | self._theta.state("h")

    def learning(
        self,
        method: Method,
        transitions: Transitions,
        order: np.ndarray,
        progress: np.ndarray,
        errors: np.ndarray,
    ) -> Program:
        """Return a program that learns from part of `order`, a batch at a time."""
        network, primary, theta = self._network, self._primary, self._theta
        primary.optimizer, theta.optimizer = _optimizers(method)
        samples = 2 * min(self._batch_size, len(order))
        forward, backward = Program(), Program()
        inputs = zeros(samples, network.architecture.inputs)
        activity = network.forward(forward, primary.weights, inputs)
        values = network.head.all_outputs(forward, primary.weights, activity.features)
        h = self._head.all_outputs(forward, theta.weights, activity.features)
        terms, h_terms = Terms.allocate(len(errors), samples), Terms.allocate(len(errors), samples)
        terms.outputs[:] = h_terms.outputs[:] = np.arange(len(errors))[:, None]
        network.backward(backward, primary.weights, primary.update, activity, [terms])
        if method.rule.form != SEMI_GRADIENT:
            self._head.backward(backward, [h_terms], (theta.update, activity.features))
            theta.add_step(backward)
        primary.add_step(backward)
        batch, program = (
            Batch(inputs, values, h, terms.coefficients, h_terms.coefficients),
            Program(),
        )
        program.add(_learn, method, batch, forward, backward, transitions, order, progress, errors)
        return program

    def end_episode(self) -> None:
        """A network keeps no traces."""

    def evaluate(self, matrix: Any, secondary: bool) -> np.ndarray:
        block = 1 if matrix.shape[0] == 1 else _EVALUATION_BLOCK
        if block not in self._evaluators:
            forward, inputs = Program(), zeros(block, matrix.shape[1])
            features = self._network.forward(forward, self._primary.weights, inputs).features
            heads = ((self._network.head, self._primary), (self._head, self._theta))
            outputs = [head.all_outputs(forward, own.weights, features) for head, own in heads]
            self._evaluators[block] = forward, inputs, outputs
        forward, inputs, outputs = self._evaluators[block]
        answers, program = np.zeros((matrix.shape[0], self._head.outputs)), Program()
        program.add(_evaluate, answers, Rows.of(matrix), inputs, forward, outputs[secondary])
        program.run()
        return answers


def _optimizers(method: Method) -> tuple[Optimizer, Optimizer]:
    name: Any = list(linear.OPTIMIZERS)[method.optimizer]
    return Optimizer(name, method.stepsize), Optimizer(name, method.secondary_stepsize, method.beta)


@inline
def _learn(
    method: Method,
    batch: Batch,
    forward: np.ndarray,
    backward: np.ndarray,
    transitions: Transitions,
    order: np.ndarray,
    progress: np.ndarray,
    errors: np.ndarray,
) -> None:
    size = len(batch.inputs) // 2
    for first in range(progress[BEGIN], progress[END], size):
        chosen = order[first : min(first + size, progress[END])]
        for sample, index in enumerate(chosen):
            _put(batch.inputs, sample, *row_of(transitions.x, index))
            _put(batch.inputs, size + sample, *row_of(transitions.x_next, index))
        call(forward)
        share = 1 / len(chosen)
        for output in range(len(errors)):
            values, primary = batch.values[output], batch.primary[output]
            secondary = batch.secondary[output]
            for sample in range(len(chosen), size):  # The last batch may be short.
                primary[sample] = primary[size + sample] = 0
                secondary[sample] = secondary[size + sample] = 0
            for sample, index in enumerate(chosen):
                discount, h = transitions.discounts[index, output], float(batch.h[output, sample])
                ratio = min(transitions.ratios[index, output], method.ratio_limit)
                target = transitions.rewards[index, output] + discount * values[size + sample]
                delta = errors[output] = target - values[sample]
                now, then, regression = coefficients(method.rule, delta, h, discount, ratio)
                bootstrap = next_secondary_coefficient(method.rule, h, discount)
                primary[sample], primary[size + sample] = share * now, share * then
                secondary[sample], secondary[size + sample] = share * regression, share * bootstrap
                if not abs(delta) < math.inf:
                    progress[TROUBLE] = NOT_FINITE
        call(backward)


@inline
def _evaluate(
    answers: np.ndarray, rows: Rows, inputs: np.ndarray, forward: np.ndarray, outputs: np.ndarray
) -> None:
    for first in range(0, len(answers), len(inputs)):
        count = min(len(inputs), len(answers) - first)
        for sample in range(count):
            _put(inputs, sample, *row_of(rows, first + sample))
        call(forward)
        for sample in range(count):
            for output in range(len(outputs)):
                answers[first + sample, output] = outputs[output, sample]


@inline
def _put(inputs: np.ndarray, sample: int, indices: Any, values: np.ndarray) -> None:
    if indices is None:
        for entry in range(len(values)):
            inputs[sample, entry] = values[entry]
    else:
        for entry in range(inputs.shape[1]):
            inputs[sample, entry] = 0
        for entry in range(len(values)):
            inputs[sample, indices[entry]] += values[entry]
