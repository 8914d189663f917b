"""Python values as JSON that gives them back equal, and of the same types.

What JSON holds stands as it is. Anything else is a *node*, an object whose ``"$"`` says what it
stands for. ``qitos.core.data`` has the other, lossy form, which models and people read.
"""

from qitos.core._codec.decoding import Decoder
from qitos.core._codec.encoding import Encoder
from qitos.core._codec.nodes import Missing, Unstored, unstored_in

__all__ = ["Decoder", "Encoder", "Missing", "Unstored", "unstored_in"]
