"""The greedy policy as one ONNX model, from raw observations to actions."""

import numpy as np

from biconjugate.control.learner import Learner
from biconjugate.control.perception import STANDARD_LIMIT, Perception
from biconjugate.foundation.errors import DivergenceError, InputError
from biconjugate.foundation.files import PathLike, atomic_path
from biconjugate.integrations.onnx_graph import Graph, add_network, add_observations
from biconjugate.networks.network import Network

_MOST_WEIGHTS = 500_000_000  # An ONNX file holds 2 GiB.


def export_onnx(learner: Learner, path: PathLike) -> None:
    blueprint, model, graph = learner.blueprint, learner.model, Graph()
    if blueprint.torso is not None:
        raise InputError(
            "An agent with a PyTorch network cannot be exported to ONNX. "
            "Its trained_network() returns the module."
        )
    if model.greedy_weights.size > _MOST_WEIGHTS:
        raise InputError(f"ONNX export is limited to {_MOST_WEIGHTS:,} weights.")
    if not np.isfinite(model.greedy_weights).all():
        raise DivergenceError("The weights are no longer finite, so there is nothing to export.")
    inputs = _scaled(graph, add_observations(graph, blueprint.encoding), learner.perception)

    def outputs(network: Network, flat: np.ndarray) -> str:
        weights = {name[1:]: part for name, part in network.layout.named("", flat).items()}
        return add_network(graph, inputs, blueprint.architecture, weights)

    values = preferences = outputs(model.actor, model.greedy_weights)
    if model.has_policy:  # As in `action_values` of the greedy players.
        log_policy = graph.add("LogSoftmax", preferences, axis=1)
        advantages = graph.add("Mul", log_policy, np.float32(blueprint.settings.temperature))
        values = graph.add("Add", outputs(model.network, model.primary.weights), advantages)
    values = graph.add("Div", values, np.float32(learner.reward_scale.greedy_factor[0]))

    actions = (blueprint.environment.actions,)
    if learner.replay.records.any_forbidden[0]:
        allowed = graph.cast(graph.input("action_mask", np.int8, actions), np.bool_)
        preferences = graph.add("Where", allowed, preferences, np.float32(-np.inf))
    best = graph.add("ArgMax", preferences, axis=1, keepdims=0)
    action = graph.add("Add", best, np.int64(blueprint.environment.first_action))
    graph.output("action", action, np.int64, ())
    graph.output("q_values", values, np.float32, actions)
    with atomic_path(path) as temporary:
        temporary.write_bytes(graph.serialised())


def _scaled(graph: Graph, inputs: str, perception: Perception) -> str:
    encoding = perception.encoding
    numbers, plain = encoding.numbers, encoding.numbers + encoding.cells
    shift, scale, limit = (np.full(encoding.inputs, fill, np.float32) for fill in (0, 1, np.inf))
    shift[:numbers], scale[:numbers] = perception.number_scaling[:, :numbers]
    shift[numbers:plain], scale[numbers:plain] = perception.cell_scaling[:, : plain - numbers]
    inputs = graph.add("Mul", graph.add("Sub", inputs, shift), scale)
    if not perception.standardises:
        return inputs
    limit[:numbers] = STANDARD_LIMIT
    return graph.add("Max", graph.add("Min", inputs, limit), -limit)
