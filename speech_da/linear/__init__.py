"""Linear models whose domains pool their weights: logistic regression, a tagger and a parser."""

from speech_da.linear.base import Likelihood
from speech_da.linear.fitting import fit_weights, learn_variances

__all__ = ["Likelihood", "fit_weights", "learn_variances"]
