"""The two sides of encrypted aggregation, on TenSEAL's CKKS. Only bytes pass between them."""

from typing import Any

import numpy as np

from fedqv.core.errors import ConfigError

# 180 bits of modulus, within the 218 that SEAL allows at this degree for 128-bit security.
_DEGREE = 8192
_MODULUS_BITS = [60, 60, 60]
_SCALE = 2.0**45
_SLOTS = _DEGREE // 2

LIMIT = 2.0**20
"""The largest magnitude that may be encrypted. A weighted value has the scale 2⁹⁰, and must fit in 120 bits."""
SMALLEST_WEIGHT = 2.0**-40
"""A smaller weight is lost in the encoding."""

Ciphertext = list[bytes]


def load_tenseal() -> Any:
    """The library, or a ConfigError that says how to install it."""
    try:
        import tenseal
    except ImportError as error:
        raise ConfigError("privacy.encrypted needs TenSEAL; install it with: pip install 'fedqv[secure]'") from error
    return tenseal


class PartySide:
    """What the parties share, and the server never gets: the secret key."""

    def __init__(self) -> None:
        tenseal = load_tenseal()
        self._context = tenseal.context(
            tenseal.SCHEME_TYPE.CKKS, _DEGREE, coeff_mod_bit_sizes=_MODULUS_BITS, n_threads=1
        )
        self._context.global_scale = _SCALE

    def public_context(self) -> bytes:
        """The parameters and the public key, for the server."""
        return self._context.serialize(save_secret_key=False, save_galois_keys=False, save_relin_keys=False)

    def encrypt(self, values: np.ndarray) -> Ciphertext:
        tenseal = load_tenseal()
        blocks = (values[start : start + _SLOTS].tolist() for start in range(0, len(values), _SLOTS))
        return [tenseal.ckks_vector(self._context, block).serialize() for block in blocks]

    def decrypt(self, ciphertext: Ciphertext) -> np.ndarray:
        tenseal = load_tenseal()
        return np.concatenate([tenseal.ckks_vector_from(self._context, block).decrypt() for block in ciphertext])


class ServerSide:
    """Adds up weighted ciphertexts that it cannot read."""

    def __init__(self, public_context: bytes) -> None:
        self.context = load_tenseal().context_from(public_context, n_threads=1)
        if self.context.is_private():
            raise ValueError("the server must not be given the secret key")
        # One multiplication needs no rescaling, which would only add an error of its own.
        self.context.auto_rescale = False
        self._total: list[Any] = []

    def add(self, ciphertext: Ciphertext, weight: float) -> None:
        """Add one party's ciphertext, times its weight, to the running sum."""
        tenseal = load_tenseal()
        for index, block in enumerate(ciphertext):
            term = tenseal.ckks_vector_from(self.context, block).mul_(weight)
            if index < len(self._total):
                self._total[index].add_(term)
            else:
                self._total.append(term)

    def release(self) -> Ciphertext:
        """Hand out the sum, and start a new one."""
        total, self._total = self._total, []
        return [block.serialize() for block in total]
