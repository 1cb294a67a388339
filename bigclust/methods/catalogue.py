"""The former names, until their callers use `methods.method_named` and `methods.method`."""

from bigclust import methods
from bigclust.methods.method import Fit as Method
from bigclust.methods.method import labelling_of, labellings_of

__all__ = ["METHODS", "Method", "labelling_of", "labellings_of", "method_named"]
METHODS = methods.NAMES[1:]


def method_named(name: str | None, exact: bool | None = None, **options: object) -> Method:
    return methods.method_named(name).with_options(exact, **options)
