"""Data sets in any format, all read into one record type. docs/data.md gives the rules."""

from .loading import load_dataset
from .records import Dataset, Fault, Record
from .splits import hold_out

__all__ = ["Dataset", "Fault", "Record", "hold_out", "load_dataset"]
