"""The settings that other settings leave without effect."""

from collections.abc import Collection, Iterator

from doomq.recipe.settings import Recipe


def unused_settings(recipe: Recipe, chosen: Collection[str], has_variables: bool) -> Iterator[str]:
    """A sentence for each of the `chosen` ones."""
    r, no_epsilon = recipe, recipe.exploration != "epsilon"
    explores = f"exploration is {'your own' if ':' in r.exploration else r.exploration}"
    shaped = {*r.shaping, *r.shaping_rise, *r.shaping_fall, *r.hints}
    for names, unused, why in [
        ("atoms support", r.head == "scalar", "head is scalar"),
        ("atoms support dueling", ":" in r.head, "the head is your own"),
        ("noisy", ":" in r.head and not r.dense, "the head is your own, and dense is 0"),
        ("memory", r.core, "the core is your own"),
        ("convolutions", r.encoder, "the encoder is your own"),
        ("pixels", r.encoder and r.pixels == "centred", "your encoder gets pixels from 0 to 1"),
        ("double_q multi_step trace action_gap", not r.temporal_difference, "temporal_difference is false"),
        ("activation", not r.dense, "dense is 0"),
        ("octaves raw_inputs", not (has_variables or r.episode_tic), "no variable is an input"),
        ("potential", r.potential and not has_variables, "no variable is an input"),
        ("double_q", r.target == "none" and r.double_q, "target is none"),
        ("target_period", r.target != "periodic", f"target is {r.target}"),
        ("target_rate", r.target != "soft", f"target is {r.target}"),
        ("trace span_episodes", r.sequence == 1 and (r.trace or r.span_episodes), "sequence is 1"),
        ("priority_exponent importance_exponent", not r.prioritized, "prioritized is false"),
        ("route_reward", not r.search, "search is 0"),
        ("teacher_loss", r.teacher == "none" and not r.demonstrations, "teacher is none"),
        ("errands", r.teacher != "auto", "teacher is not auto"),
        ("temperature", r.exploration != "boltzmann", explores),
        ("epsilon_start epsilon_end epsilon_hold", no_epsilon, explores),
        ("epsilon_from epsilon_until epsilon_by_epoch", no_epsilon, explores),
        ("epsilon_from epsilon_until epsilon_by_epoch", r.epsilon_start == r.epsilon_end, "epsilon is constant"),
        ("hints", r.hints and not r.scenario_reward, "hints follow the scenario's reward, and scenario_reward is 0"),
        ("fixed_point", not r.reward and not any(name[:4] == "USER" for name in shaped), "no USER variable is shaped"),
    ]:
        yield from (f"{name} has no effect, because {why}" for name in names.split() if unused and name in chosen)
    if "epsilon_hold" in chosen and r.epsilon_hold > r.chunk and not no_epsilon:
        yield f"epsilon_hold is cut to the chunk's {r.chunk} steps"
    if "epochs" in chosen and r.epochs > r.steps:
        yield f"epochs is cut to the run's {r.steps} steps"
