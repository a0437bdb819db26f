"""An update of the default against its matrix products, and of `c51m` and `aitchison` against plain PyTorch.

`python update.py default` gives only the first, and records nothing.
"""

import copy
import math
import sys
import time
from statistics import median

import numpy as np
import torch
from common import record
from torch import nn
from torch.nn import functional as F

from doomq import machine
from doomq.env.scenario import load_scenario
from doomq.experience import Batch
from doomq.learning.learner import Learner
from doomq.learning.targets import multi_step, project
from doomq.network.device import repeatable
from doomq.network.model import build_network
from doomq.training.plan import plan_run

CASES = {"c51m": "defend_the_center", "aitchison": "health_gathering_supreme"}
REPEATS = 5


class Plain(nn.Module):
    """The same weights in stock layers: channels first, nn.LSTM, every frame through autograd."""

    def __init__(self, network, recipe):
        super().__init__()
        self.net, self.recipe = copy.deepcopy(network), recipe
        if memory := self.net.memory:
            self.lstm, self.net.memory = nn.LSTM(memory.input.in_features, self.recipe.memory), None
            order = torch.arange(4 * self.recipe.memory).view(4, -1)[[0, 1, 3, 2]].flatten()
            weights = [memory.input.weight, memory.recurrent.weight, memory.input.bias, 0 * memory.input.bias]
            self.lstm.load_state_dict({n: w[order] for n, w in zip(self.lstm.state_dict(), weights, strict=True)})

    def see(self, pictures):
        x = pictures.flatten(0, 1).float() / 255
        for layer, (_, _, _, *pool) in zip(self.net.encoder.convolutions, self.recipe.convolutions, strict=True):
            x = F.relu(layer(x))
            x = F.max_pool2d(x, pool[0], padding=sum(pool[1:])) if pool else x
        return x.permute(0, 2, 3, 1).reshape(*pictures.shape[:2], -1)

    def decide(self, x, inputs):
        net, start = self.net, self.recipe.burn_in
        if net.dense:
            x = F.leaky_relu(F.linear(torch.cat([x, inputs], 2), net.dense.weight, net.dense.bias))
        else:
            _, state = self.lstm(x[:start])
            x, _ = self.lstm(x[start:], [part.detach() for part in state])
        outputs = F.linear(x, net.advantage.weight, net.advantage.bias).unflatten(2, (-1, net.architecture.atoms))
        if net.value:
            outputs = (
                outputs - outputs.mean(2, keepdim=True) + F.linear(x, net.value.weight, net.value.bias)[:, :, None]
            )
        return outputs


def plain_loss(online, target, pictures, batch, dropout):
    recipe, support = online.recipe, online.net.support
    inputs, rewards, actions = (torch.from_numpy(x) for x in (batch.inputs, batch.rewards, batch.actions[..., 0]))
    times, rows = torch.arange(recipe.sequence)[:, None], torch.arange(recipe.batch)
    if recipe.head == "scalar":
        with torch.no_grad():
            targets = rewards + recipe.discount * target.decide(target.see(pictures[1:]), inputs[1:]).amax((2, 3))
        return F.mse_loss(online.decide(online.see(pictures[:1]), inputs[:1])[times, rows, actions, 0], targets)
    features = online.see(pictures)
    with torch.no_grad():
        best = online.net.action_values(online.decide(features, inputs)[1:]).argmax(2)
        following = target.decide(target.see(pictures), inputs)[1:][times, rows, best].softmax(2)
        discounts = torch.full_like(rewards, recipe.discount)
        total, discount, last = multi_step(rewards, discounts, torch.from_numpy(batch.continues), recipe.multi_step)
        targets = project(following[last, rows], total, discount, support)
    taken = online.decide(F.dropout(features, dropout), inputs)[times, rows, actions]
    return -(targets * taken.log_softmax(2)).sum(2).mean()


def random_batch(recipe, architecture):
    rng, trained = np.random.default_rng(0), (recipe.sequence, recipe.batch)
    shape = (recipe.burn_in + recipe.sequence + 1, recipe.batch)
    pictures = rng.integers(256, size=(*shape, recipe.frame_stack, *recipe.picture_size[::-1], 3), dtype=np.uint8)
    continues = np.ones(trained, bool)
    continues[-1] = False
    batch = Batch(
        frames=architecture.fold(pictures),
        inputs=rng.random((*shape, recipe.frame_stack * len(architecture.spec.inputs)), np.float32),
        first=np.zeros(shape, bool),
        state=np.zeros((recipe.batch, 2 * recipe.memory), np.float32),
        last_state=np.zeros((recipe.batch, 2 * recipe.memory * recipe.stored_state), np.float32),
        actions=rng.integers(architecture.spec.sizes, size=(*trained, len(architecture.spec.sizes))),
        rewards=rng.random(trained, np.float32),
        terminal=np.zeros(trained, bool),
        continues=continues,
        weights=np.ones(trained, np.float32),
        labels=np.zeros((*trained, 0), np.float32),
        advice=np.zeros((recipe.sequence, recipe.batch, 0), bool),
        anchors=np.zeros((2, recipe.batch)),
    )
    return batch, torch.from_numpy(pictures).permute(0, 1, 2, 5, 3, 4).flatten(2, 3).contiguous()


def build(name, scenario, device="cpu", **settings):
    blueprint = plan_run(load_scenario(scenario), name, settings)
    network = build_network(blueprint.architecture)
    online, target = Plain(network, blueprint.recipe), Plain(network, blueprint.recipe)
    return (
        Learner(network, blueprint.learner, torch.device(device)),
        online,
        target,
        *random_batch(blueprint.recipe, blueprint.architecture),
    )


def seconds(update):
    def once():
        started = time.perf_counter()
        update()
        return time.perf_counter() - started

    return median([once() for _ in range(REPEATS + 1)][1:])


def time_plain(name, scenario):
    _, online, target, batch, pictures = build(name, scenario)
    optimizer = {"adam": torch.optim.Adam, "rmsprop": torch.optim.RMSprop}[online.recipe.optimizer](
        online.parameters(), 1e-5
    )

    def update():
        optimizer.zero_grad()
        plain_loss(online, target, pictures, batch, online.recipe.dropout).backward()
        optimizer.step()

    return seconds(update)


def time_ours(name, scenario):
    learner, _, _, batch, _ = build(name, scenario)

    def update():
        learner.move_target()  # or the target's features of this one batch would all be remembered
        learner.update(batch, 1e-5, 0)

    with repeatable(len(machine.allowed_cores())):
        return seconds(update)


def gradient_error(name, scenario, precision, device="cpu"):
    """The largest relative error over the convolutions and heads, without dropout, whose masks differ."""
    learner, online, target, batch, pictures = build(name, scenario, device, dropout=0, precision=precision)
    plain_loss(online, target, pictures, batch, 0).backward()
    ours = dict(zip(dict(learner.network.named_parameters()), learner.differentiate(batch, 0).gradients, strict=True))
    return max(((ours[n].cpu() - p.grad).norm() / p.grad.norm()).item() for n, p in online.net.named_parameters())


def products_of(architecture, steps, count):
    """The factors of every matrix product in a plain forward and backward pass over one batch."""
    places = {f"encoder.convolutions.{n}.weight": h * w for n, (h, w, _) in enumerate(architecture.feature_maps)}
    for name, (outputs, *inputs) in architecture.shapes.items():
        if inputs:
            x = torch.rand(steps * count * places.get(name, 1), math.prod(inputs))
            weight, by_y = torch.rand(outputs, x.shape[1]), torch.rand(len(x), outputs)
            calls = steps if "recurrent" in name else 1
            yield from ((own, weight.T) for own in x.chunk(calls))
            yield by_y.T, x
            yield from ((own, weight) for own in by_y.chunk(calls) if name != "encoder.convolutions.0.weight")


def against_its_products(scenario="defend_the_center"):
    """In CPU time on one thread. The two take turns, and each product is timed alone, with warm caches."""
    blueprint = plan_run(load_scenario(scenario), "fast", {})
    batch, _ = random_batch(blueprint.recipe, blueprint.architecture)
    learner = Learner(build_network(blueprint.architecture), blueprint.learner, torch.device("cpu"))
    products = [(a, b, a @ b) for a, b in products_of(blueprint.architecture, *batch.first.shape)]

    def warm(function, *arguments, **options):
        function(*arguments, **options)
        started = time.thread_time()
        function(*arguments, **options)
        return time.thread_time() - started

    with repeatable(1):
        turns = [
            (warm(learner.update, batch, 1e-5, 0), sum(warm(torch.mm, a, b, out=c) for a, b, c in products))
            for _ in range(100)
        ]
    update, alone = map(median, zip(*turns, strict=True))
    return {"seconds": update, "seconds of its products": alone, "ratio": update / alone}


if __name__ == "__main__" and sys.argv[1:] == ["default"]:
    machine.keep_freed_memory()
    print(against_its_products())
elif __name__ == "__main__":
    results = {name: {"plain seconds": time_plain(name, scenario)} for name, scenario in CASES.items()}
    machine.keep_freed_memory()  # after the plain ones, because it cannot be undone
    for name, result in results.items():
        result["seconds"] = time_ours(name, CASES[name])
        result["speed-up"] = result["plain seconds"] / result["seconds"]
        result["gradient error"] = {kind: gradient_error(name, CASES[name], kind) for kind in ("fp32", "auto")}
    record("update", {"default": against_its_products(), **results})
