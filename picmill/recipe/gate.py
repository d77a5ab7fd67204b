"""When a new model replaces the current one."""

from pydantic import Field

from picmill.recipe.base import Section


class Gate(Section):
    margin: float = Field(0.01, ge=0, le=1)
    """How much lower than the current model a new one may score and still replace it, even when that is no noise: 0.01
    is one point."""

    min_units: int = Field(20, ge=1)
    """The fewest independent test observations, unseen by both models, that settle a comparison. With fewer, a new
    model that is inconclusive does not replace one that beat the baseline."""

    refit: bool = False
    """After scoring, train again on all the data, the test split included, and use that model. It is labelled as a
    refit and carries the score of the model that it repeats."""
