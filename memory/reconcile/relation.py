"""How a newer statement stands to an older one."""

from enum import StrEnum


class Relation(StrEnum):
    SAME = "same"
    UPDATE = "update"
    DISTINCT = "distinct"
    UNCLEAR = "unclear"
