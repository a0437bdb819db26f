"""Starting a run from a trained agent: the settings that it brings, and the layers that fit."""

from typing import Any

from doomq.build import Blueprint, WarmStart
from doomq.env.actions import is_combat
from doomq.env.scenario import Scenario, load_scenario
from doomq.errors import InputError
from doomq.experience import Weights
from doomq.network.architecture import Architecture
from doomq.plugins.capture import anchored
from doomq.recipe import schedule
from doomq.recipe.loading import Layer, merge
from doomq.store.agent_file import StoredAgent
from doomq.store.provenance import changes

# Updates. A new optimizer's first steps are large, and the replay that they learn from is still tiny.
WARMUP = 1000
BRIEF_WARMUP = 50  # in other wads, where there is more to learn than to lose
RELEARNING_RATE = 3e-3  # there, outside combat: at the usual rate, trained layers adapt more slowly than new ones
# The settings that give an agent's weights their meaning: what it sees, how it acts, and its network.
_BODY = (
    "resolution", "crop", "picture", "grey", "hud", "weapon", "flashes", "buffers", "frame_stack", "episode_tic",
    "last_action", "raw_inputs", "octaves", "frame_skip", "left_alone", "opposing_buttons", "joint_actions", "encoder",
    "convolutions", "pixels", "dropout", "dense", "layer_norm", "activation", "memory", "dueling", "noisy", "mirror",
    "navigator", "core", "head", "atoms", "sight",
)  # fmt: skip
_HEADS = ("advantage", "value", "head")


def plays(source: StoredAgent, scenario: Scenario) -> bool:
    """Whether this is the agent's own scenario, under whatever name."""
    trained_on = source.origin["scenario"]
    if source.buttons_missing_in(scenario) or trained_on["hashes"] != scenario.hashes():
        return False
    # Older agents do not list their cfg's rules.
    rules = source.origin.get("cfg") or (load_scenario(trained_on["name"]).rules if trained_on["bundled"] else {})
    return not changes(rules, scenario.rules)


def inherits_recipe(source: StoredAgent, scenario: Scenario, recipe: Any) -> bool:
    return recipe is None and plays(source, scenario)


def warm_layers(source: StoredAgent, scenario: Scenario, layers: list[Layer], recipe: Any) -> list[Layer]:
    """The recipe's layers for a run that starts from this agent. What the user chose stays on top."""
    own, usual = anchored(source.recipe.model_dump(), source.folder.path), merge(layers)[0]
    at_home = source.origin["scenario"]["hashes"] == scenario.hashes()
    warm: dict[str, Any] = {"learning_rate_warmup": WARMUP if at_home else BRIEF_WARMUP}
    if plays(source, scenario):
        warm["epsilon_start"] = own["epsilon_end"]
    if inherits_recipe(source, scenario, recipe):
        if source.recipe.teaching_agent or source.recipe.demonstrations:  # it has had its lessons, and they may be gone
            warm |= {"teacher": "none", "demonstrations": ""}
        ended = source.recipe, own["steps"]  # its weights and values are for the end of its annealing
        warm |= {"discount": schedule.discount(*ended), "weight_decay": schedule.weight_decay(*ended), "anneal_from": 0}
        # A shipped agent's own length would be an hour.
        return [Layer(own | warm | {"steps": min(own["steps"], usual["steps"]), "full_steps": 0}, chosen=False)]
    view = source.view
    if recipe is None and {*view.buttons} == {*scenario.buttons} and {*view.buffers} >= {*usual.get("buffers", ())}:
        warm |= {key: own[key] for key in _BODY} | {"buttons": list(view.buttons), "variables": list(view.variables)}
        warm |= {"stored_state": False} if not (own["memory"] or own["core"]) else {}
        if not at_home and own["layer_norm"] and not is_combat(scenario.buttons):
            warm["learning_rate"] = RELEARNING_RATE
        warm |= {"trace": 0} if own["head"] == "categorical" else {}
    else:
        warm |= {key: own[key] for key in ("pixels", "encoder", "sight")} | ({} if own["mirror"] else {"mirror": False})
    named = [layer for layer in layers if not layer.chosen]
    return [*named, Layer(warm, chosen=False), *(layer for layer in layers if layer.chosen)]


def warm_start(source: StoredAgent, blueprint: Blueprint) -> WarmStart:
    old, new, name = source.architecture, blueprint.architecture, source.name
    if new.mirror and not old.mirror:
        raise InputError(f"mirror needs weights that were trained in pairs, and {name}'s were not; set mirror=false")
    layers: dict[str, dict[str, tuple[int, ...]]] = {}
    for tensor, shape in new.all_shapes.items():
        layers.setdefault(_layer_of(tensor), {})[tensor] = shape
    fitting: list[str] = []
    for depth, (layer, shapes) in enumerate(layers.items()):
        if (
            all(key in source.weights and source.weights[key].shape == shape for key, shape in shapes.items())
            and _means_the_same(layer, old, new)
            # On top of a layer that starts afresh, trained weights are worse than new ones.
            and all(lower in fitting for lower in list(layers)[:depth] if _feeds(lower, layer))
        ):
            fitting.append(layer)
    if not fitting:
        raise InputError(f"no layer of {name} fits this run's network; leave out --init, or use the agent's own recipe")
    names = [tensor for layer in fitting for tensor in layers[layer]]
    if new.pixels == "whitened" and "encoder.convolutions.0" in fitting:
        names += ["encoder.whitening.pixel_mean", "encoder.whitening.pixel_basis"]
        if old.convolutions == new.convolutions and old.feature_maps[-1][0] == new.feature_maps[-1][0]:
            names += ["encoder.whitening.feature_mean", "encoder.whitening.feature_scale"]
    if "navigator" in fitting:
        names += [name for name in source.weights if name.startswith("navigator.encoder.whitening.")]
    if "advantage" in fitting and plays(source, blueprint.scenario) and new.support == "auto":
        names.append("support")
    weights: Weights = {tensor: source.weights[tensor] for tensor in names}
    return WarmStart(name, weights, fitting, [layer for layer in layers if layer not in fitting])


def _layer_of(tensor: str) -> str:
    words = tensor.split(".")
    return ".".join(words[:-1]) if words[0] == "encoder" else "dense" if words[0] == "norm" else words[0]


def _feeds(lower: str, layer: str) -> bool:
    """Of two layers, in the network's order."""
    return layer != "navigator" and (lower.startswith("encoder") if layer == "spotter" else lower not in _HEADS)


def _means_the_same(layer: str, old: Architecture, new: Architecture) -> bool:
    if layer.startswith("encoder.convolutions."):
        depth = int(layer.rpartition(".")[2]) + 1
        return old.convolutions[:depth] == new.convolutions[:depth] and (old.pixels, old.picture_shape[0]) == (
            new.pixels,
            new.picture_shape[0],
        )
    if layer == "navigator" and old.pixels != new.pixels:
        return False
    if not layer.startswith(("encoder", "spotter")) and old.spec.inputs != new.spec.inputs:
        return False
    if layer in (*_HEADS, "navigator"):
        return (old.spec.buttons, old.spec.groups, old.head == "scalar") == (
            new.spec.buttons,
            new.spec.groups,
            new.head == "scalar",
        )
    return True
