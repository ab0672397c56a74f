"""Prices in US dollars, from the list that ships inside genai-prices. Nothing is fetched."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from .measures import CACHE_READ_PRICE, CACHE_WRITE_PRICE, OUTPUT_PRICE, Charge

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo, Provider


class Bill(NamedTuple):
    """The tokens of one call, as its provider reports them. `input` includes the cache's."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0

    @property
    def price(self) -> float:
        """This is in plain input tokens."""
        cache = CACHE_READ_PRICE * self.cache_read + CACHE_WRITE_PRICE * self.cache_write
        return self._plain + cache + OUTPUT_PRICE * self.output

    def dollars(self, model: str | None) -> float | None:
        if model is None or not is_priced(model):
            return None
        return _dollars(
            model,
            input_tokens=self._plain + self.cache_read + self.cache_write,
            output_tokens=self.output,
            cache_read_tokens=self.cache_read,
            cache_write_tokens=self.cache_write,
        )

    @property
    def _plain(self) -> int:
        return max(0, self.input - self.cache_read - self.cache_write)  # some servers leave the cache's tokens out


def is_priced(model: str | None) -> bool:
    return model is not None and _listing(model) is not None


@lru_cache(maxsize=4_096)  # settings share their requests up to the first boundary
def request_dollars(model: str, charge: Charge) -> float:
    """A provider that does not charge for writing to its cache bills those tokens as plain input."""
    uncached = charge.tokens - charge.cached
    return _dollars(model, input_tokens=charge.tokens, cache_read_tokens=charge.cached, cache_write_tokens=uncached)


def summary_dollars(model: str, *, input_tokens: int, output_tokens: int) -> float:
    return _dollars(model, input_tokens=input_tokens, output_tokens=output_tokens)


def _dollars(model: str, **tokens: int) -> float:
    from genai_prices import Usage

    listing = _listing(model)
    if listing is None:
        raise ValueError(f"no price is known for the model {model!r}")
    provider, info = listing
    return float(info.calc_price(Usage(**tokens), provider).total_price)


@lru_cache(maxsize=256)
def _listing(model: str) -> "tuple[Provider, ModelInfo] | None":
    """Look a model up as a trace or a user names it: bare, as provider:model, or at the end of a router's path."""
    model = model.strip()
    provider, _, name = model.partition(":")
    last_part = model.rpartition("/")[2]
    guesses = [(provider, name), (None, model), (None, last_part), ("aws", last_part), ("openrouter", model)]
    for provider_id, reference in guesses:
        try:
            return _bundled().find_provider_model(reference, None, provider_id, None)
        except LookupError:
            continue
    return None


@cache
def _bundled() -> "DataSnapshot":
    """The package's own snapshot is not used, since an application may have set that one to update itself."""
    from genai_prices.data import providers
    from genai_prices.data_snapshot import DataSnapshot

    return DataSnapshot(providers, from_auto_update=False)
