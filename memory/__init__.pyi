from .decay import ends_at as ends_at
from .decay import retention as retention
from .decay import valid_at as valid_at
from .profile import Category as Category
from .profile import Profile as Profile
from .relation import Relation as Relation
