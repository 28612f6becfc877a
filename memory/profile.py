"""A deployment's tiers, categories and caps. A profile is data only."""

from datetime import timedelta
from typing import Literal

from pydantic import ConfigDict, Field

from ebbing.schemas import Fact, Record, Tier

Identifier = Literal["government_id", "bank_account"]
INSTRUCTION = "instruction"


class Rule(Record):
    model_config = ConfigDict(extra="forbid")


class TierRule(Rule):
    decay_lambda: float = Field(ge=0)
    lifetime_days: float | None = Field(None, gt=0, le=36_500)


class Category(Rule):
    """What is set here overrides the classifier and the tier."""

    description: str
    examples: tuple[str, ...] = ()
    tier: Tier | None = None
    decay_lambda: float | None = Field(None, ge=0)
    lifetime_days: float | None = Field(None, gt=0, le=36_500)
    safety: bool = False
    cap: int | None = Field(None, ge=1)


class Profile(Rule):
    tiers: dict[Tier, TierRule]
    categories: dict[str, Category]
    cap: int = Field(ge=1)
    faded_below: float = Field(gt=0, lt=1)
    restore_days: float = Field(ge=0)
    hardening: float = Field(gt=0, le=1)
    max_hit_count: int = Field(ge=0)
    hit_window_seconds: int = Field(gt=0)
    allow: tuple[Identifier, ...] = ()

    def lifetime(self, fact: Fact) -> timedelta | None:
        if fact.safety or fact.tier == "immutable":
            return None
        category = self.categories.get(fact.category)
        days = (category and category.lifetime_days) or self.tiers[fact.tier].lifetime_days
        return timedelta(days=days) if days else None

    def first_lambda(self, fact: Fact) -> float:
        """Importance bends the tier's curve, so trivia fades well inside its lifetime."""
        if fact.safety or fact.tier == "immutable":
            return 0.0
        category = self.categories.get(fact.category)
        if category and category.decay_lambda is not None:
            return category.decay_lambda
        return self.tiers[fact.tier].decay_lambda * (0.5 / max(fact.importance, 0.1)) ** 2
