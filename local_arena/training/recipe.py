"""Every setting of a training run. The field names are `--set` names and checkpoint keys."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from agent.network import Settings
from local_arena.common.errors import (
    InputError,
    create_unknown_name_error,
    parse_pairs,
    require_range,
)

SETTING_RANGES = frozendict(  # by the longest matching suffix of a name; the default is 0 to 1
    seed=(0, 2**60),
    **dict.fromkeys(("epochs", "batches", "restart", "refresh", "warm_up_games"), (1, 10_000)),
    **dict.fromkeys(("games", "directions"), (1, 1000)),
    **dict.fromkeys(("exploiter_every", "exploiter_es_batches"), (0, 10_000)),
    **dict.fromkeys(("sigma", "temperature"), (0.001, 1)),
    play_temperature=(0, 1),
    share=(0, 0.9),
    test_games=(2, 100_000),
    width=(1, 512),
    layers=(2, 4),
    context=(0, 256),
    minibatch=(32, 65_536),
    warm_up_updates=(2, 1_000_000),
    price=(0, 2),
    shortlist=(6, 100),
    rotation=(1, 100),
    margin_scale=(1, 10_000),
)


class Phase(StrEnum):
    """How an epoch learns."""

    WARM_UP = "warm-up"
    PPO = "PPO"
    ES = "evolution strategies"


@dataclass(frozen=True)
class Objective:
    """The terms by which the objective differs from the plain margin."""

    margin_scale: float = 35.0  # a game won by m has weight exp(-(m / this)^2 / 2)
    prior_coef: float = 0.05  # on the scores' distance from the estimate plus half a deviation


MARGIN_ONLY_OBJECTIVE = Objective(margin_scale=10_000.0, prior_coef=0.0)


@dataclass(frozen=True)
class PPOSettings:
    """Proximal policy optimisation."""

    learning_rate: float = 4e-4  # at first; it falls to zero
    critic_learning_rate: float = 3e-3
    minibatch: int = 2048  # rounds
    clip_coef: float = 0.3
    temperature: float = 0.035  # of the softmax that explores
    discount: float = 1.0  # per round; exploring and baiting pay hundreds of rounds later
    gae_lambda: float = 0.97  # per round
    regression_coef: float = 0.03  # of the auxiliary loss: the estimate's error
    subsample_below: float = 0.12  # a round with a smaller gradient than this may be left out
    ema_rate: float = 0.03  # a batch's weight in the average network, which is evaluated and kept
    # The Lagrange multiplier on "one pull a round": the price of a pull
    price: float = 0.95  # at first, as a multiple of the smoothed chance of a pull
    price_rate: float = 0.07
    price_slack: float = 0.004  # what a marginal pull is left to gain, in the same unit


@dataclass(frozen=True)
class ESSettings:
    """Evolution strategies."""

    batches: int = 240  # per epoch
    directions: int = 64
    sigma: float = 0.016  # the standard deviation of a trial's change to the candidates' scores
    learning_rate: float = 7e-5  # divided by the number of pairs of games so far


@dataclass(frozen=True)
class ExploiterSettings:
    """The searches for a network that beats the learner, if the league has `exploiter`."""

    every: int = 9  # epochs between searches by PPO; 0 for no search of either kind
    batches: int = 40  # such a search has this many for each of those epochs
    learning_rate: float = 1.2e-3  # at its start; it falls to zero
    restart: int = 3  # epochs after which evolution strategies restart from another network
    es: ESSettings = ESSettings(batches=45, sigma=0.032, learning_rate=3e-4)  # in every epoch


@dataclass(frozen=True)
class Recipe:
    """The settings of a run. A value out of range raises `InputError`."""

    seed: int = 0
    epochs: int = 84  # each ends with a snapshot, an evaluation and a checkpoint
    es_share: float = 0.15  # of the epochs, rounded down, in which evolution strategies follow PPO
    batches: int = 80  # in an epoch of PPO
    games: int = 32  # per batch
    test_games: int = 16  # per epoch, against each judge

    # The network, unless a run starts from given weights
    features: str = ".*"  # a regular expression for the names of those that it reads
    width: int = 96
    layers: int = 2
    context: int = 32  # units that read the situation
    warm_up_games: int = 500  # for the supervised fit that comes first
    warm_up_updates: int = 1500

    # How it plays from the first update on: see `agent.network.Settings`
    shortlist: int = 8
    rotation: int = 4
    refresh: int = 8
    play_temperature: float = 0.0

    objective: Objective = Objective()
    ppo: PPOSettings = PPOSettings()
    es: ESSettings = ESSettings()
    exploiter: ExploiterSettings = ExploiterSettings()

    def __post_init__(self) -> None:
        for name, value in flatten_settings(self).items():
            if name != "features":
                require_range(name, value, *_get_setting_range(name))
        require_range("rotation", self.rotation, 1, self.shortlist - 2)
        try:
            re.compile(self.features)
        except re.error as error:
            raise InputError(f"features is not a regular expression: {error}") from None

    def replace(self, **settings: Any) -> Recipe:
        """Return a copy with `settings` changed, under the names that `--set` takes.

        Raises:
            InputError: A name is unknown, or a value is out of range.
        """
        for name in settings.keys() - flatten_settings(self):
            raise create_unknown_name_error("training setting", name, flatten_settings(self))
        return _apply_settings(self, settings)

    @property
    def ppo_epoch_count(self) -> int:
        return self.epochs - int(self.es_share * self.epochs)

    def get_phase(self, epoch: int) -> Phase:
        """Return how `epoch` learns. Epoch 0 is the warm-up."""
        if not epoch:
            return Phase.WARM_UP
        return Phase.PPO if epoch <= self.ppo_epoch_count else Phase.ES

    @property
    def play_settings(self) -> Settings:
        """The policy settings of a network that is evaluated or saved."""
        return Settings(self.shortlist, self.rotation, self.refresh, float(self.play_temperature))

    @property
    def exploration_settings(self) -> Settings:
        """The policy settings during a rollout."""
        return self.play_settings._replace(temperature=float(self.ppo.temperature))


def _get_setting_range(name: str) -> tuple[float, float]:
    suffixes = [suffix for suffix in SETTING_RANGES if f"_{name}".endswith(f"_{suffix}")]
    return SETTING_RANGES[max(suffixes, key=len)] if suffixes else (0, 1)


def _get_prefix(section_name: str) -> str:
    return "" if section_name in ("objective", "ppo") else f"{section_name}_"


def flatten_settings(section: Any, prefix: str = "") -> dict[str, Any]:
    """Return the settings of `section`, a recipe or a part of one, with `prefix` on each name.

    The names are those that `--set` takes: `exploiter.es.sigma` is `exploiter_es_sigma`.
    """
    settings: dict[str, Any] = {}
    for name, value in vars(section).items():
        if dataclasses.is_dataclass(value):
            settings |= flatten_settings(value, prefix + _get_prefix(name))
        else:
            settings[prefix + name] = value
    return settings


def _apply_settings(section: Any, settings: Mapping[str, Any], prefix: str = "") -> Any:
    field_values = {}
    for name, value in vars(section).items():
        if dataclasses.is_dataclass(value):
            field_values[name] = _apply_settings(value, settings, prefix + _get_prefix(name))
        else:
            field_values[name] = settings.get(prefix + name, value)
    return type(section)(**field_values)


def parse_recipe(assignments: Iterable[str], base_recipe: Recipe, **overrides: Any) -> Recipe:
    """Apply the arguments of `--set` to a recipe.

    Args:
        assignments: Strings such as `width=64` or `discount=0.99,games=12`.
        base_recipe: Gives the settings that are not assigned.
        **overrides: Further settings, unless they are None or `assignments` has them too.

    Returns:
        The changed recipe.

    Raises:
        InputError: A name is unknown, or a value has the wrong type or is out of range.
    """
    defaults = flatten_settings(Recipe())
    for name, text in parse_pairs(assignments):
        try:
            overrides[name] = type(defaults.get(name, ""))(text)
        except ValueError:
            expected_type = "a whole number" if isinstance(defaults[name], int) else "a number"
            raise InputError(f"{name} must be {expected_type}, not {text!r}") from None
    settings = {name: value for name, value in overrides.items() if value is not None}
    return base_recipe.replace(**settings)
