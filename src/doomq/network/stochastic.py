"""Which random parts of the network are on, and where they draw from."""

from typing import Any, NamedTuple


class StochasticMode(NamedTuple):
    generator: Any = None  # torch's for a `Network`, and for a `Policy` a list of NumPy's, one for each row
    dropout: bool = False
    noise: bool = False


DETERMINISTIC = StochasticMode()
