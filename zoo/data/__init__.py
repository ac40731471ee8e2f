"""Dataset readers, which load every label format into one record type. docs/data.md has the rules."""

from .loading import load_dataset
from .records import Dataset, Fault, Record
from .splits import hold_out

__all__ = ["Dataset", "Fault", "Record", "hold_out", "load_dataset"]
