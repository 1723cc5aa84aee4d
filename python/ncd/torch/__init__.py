"""ncd for PyTorch: a backend of torch.compile, and custom ops. See docs/pytorch.md."""

from ._backend import Backend
from ._custom_op import custom_op
from ._explain import explain
from ._partition import Fallback, Report
from ._plan import Plan

#: What `torch.compile(model, backend="ncd")` uses.
backend = Backend()

__all__ = ["Backend", "Fallback", "Plan", "Report", "backend", "custom_op", "explain"]
