"""Why a typed value was refused, in the manual's words and not pydantic's."""

from typing import Any

from pydantic import BaseModel, ValidationError

from doomq.errors import unknown

# Of the settings whose names could be taken for a switch or a kind.
MEANINGS = {
    "memory": "the width of the LSTM, or 0 for none; another kind of memory is given as core",
    "dense": "the width of the dense layer, or 0 for none",
    "replay": "how many steps the replay keeps",
    "batch": "how many sequences an update takes",
    "sequence": "how many steps of a sequence are trained on",
    "burn_in": "how many steps before a sequence only warm the memory",
    "multi_step": "the n of n-step returns",
    "trace": "the λ of Q(λ)",
    "dropout": "the share of features that are dropped",
    "ensemble": "how many networks act together",
    "players": "how many environments collect steps",
    "skill": "Doom's difficulty from 1 to 5, or 0 for the scenario's",
    "frame_stack": "how many frames are seen at once",
    "gradient_norm": "the norm to which gradients are clipped, or 0 for none",
    "learning_rate_decay": "the last share of the run, over which the rate falls",
    "hints": "a table of [a point gained, a point lost], such as {HEALTH=[0.04, -0.01]}",
    "convolutions": "a list of layers, such as [[32, 8, 4], [64, 4, 2]]",
    "curriculum": "a list of stages that each last until a share of the run, such as [{until=0.5, bots=2}]",
}
_KINDS = {
    "int": "a whole number", "float": "a number", "bool": "true or false", "string": "text in quotes",
    "list": "a list in square brackets", "dict": "a table, such as {NAME=1}", "model": "a table in braces",
}  # fmt: skip
_MEMBERS = ("int", "float", "bool", "str", "constrained-int", "constrained-float", "constrained-str")


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """What is wrong with the first key that is. A value of several possible kinds has a problem for each."""
    problems = [problem for problem in error.errors() if problem["loc"][:1] == error.errors()[0]["loc"][:1]]
    # A misspelt key explains the one that is missing, and a problem within a list that it is not a word.
    problems = [problem for problem in problems if problem["type"] == "extra_forbidden"] or problems
    deepest = max(problems, key=lambda problem: len(_path(problem)))
    reasons = [_reason(problem, model) for problem in problems if _path(problem) == _path(deepest)]
    path = _path(deepest)[: -1 if deepest["type"] in ("missing", "extra_forbidden") else None]
    within = ", ".join(f"item {step + 1}" if isinstance(step, int) else step for step in path)
    return f"{within} {' or '.join(dict.fromkeys(reasons)).replace(' or should', ' or')}".strip()


def _path(problem: Any) -> list[Any]:
    """Within the value, without the names that pydantic gives to the members of a union."""
    return [step for step in problem["loc"][1:] if "[" not in str(step) and step not in _MEMBERS]


def _reason(problem: Any, model: type[BaseModel]) -> str:
    kind, _, fault = problem["type"].partition("_")
    if kind == "missing":
        return f"lacks {problem['loc'][-1]}" if len(problem["loc"]) > 1 else "is missing"
    if kind == "extra":
        tables = model.model_json_schema().get("$defs", {}).values()
        keys = [key for table in tables for key in table.get("properties", ())]
        return f"has an {unknown('key', str(problem['loc'][-1]), keys)}"
    if kind in _KINDS and fault in ("type", "parsing", "from_float"):
        return f"should be {_KINDS[kind]}"
    if kind == "too":
        least, limit = fault == "short", problem["ctx"].get("min_length", problem["ctx"].get("max_length"))
        return f"should have at {'least' if least else 'most'} {limit} item{'s' * (limit != 1)}"
    return str(problem["msg"]).replace("Value error, ", "").replace("Input should", "should")
