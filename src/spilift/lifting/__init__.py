"""The lift for any patterns: the scene's posterior mean under a Gaussian prior. Needs no torch."""

from spilift.lifting.factors import Factors, factorise
from spilift.lifting.lift import Lift
from spilift.lifting.prior import Prior

__all__ = ["Factors", "Lift", "Prior", "factorise"]
